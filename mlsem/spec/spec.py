"""The parsed model: what the text says, before any default or data."""

import copy
from dataclasses import dataclass, field

from mlsem import limits
from mlsem.errors import SemError
from mlsem.spec.roles import Roles, find_roles
from mlsem.syntax.parser import merge_modifiers, parse
from mlsem.syntax.source import Source
from mlsem.syntax.statements import Constraint, Definition, Key, Relation, parameter_key


@dataclass(frozen=True, repr=False)
class Spec:
    """A model in lavaan's syntax. It is immutable and holds no data.

    Parameters
    ----------
    text : str
        The model. A mistake in it raises `SemError`, with a caret under the place.

    Examples
    --------
    >>> Spec("visual =~ x1 + x2 + x3").observed
    ('x1', 'x2', 'x3')
    """

    text: str
    source: Source = field(init=False, compare=False)
    relations: tuple[Relation, ...] = field(init=False, compare=False)
    definitions: tuple[Definition, ...] = field(init=False, compare=False)
    constraints: tuple[Constraint, ...] = field(init=False, compare=False)
    roles: Roles = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise SemError(
                f"A model is text in lavaan's syntax or a Spec, not a {type(self.text).__name__}. "
                "The model comes first and the data second."
            )
        source = Source.cleaned(self.text)
        statements = parse(source)
        written = [s for s in statements if isinstance(s, Relation)]
        phantoms = [r.lhs for r in written if r.op == "=~" and not r.rhs]
        relations = _merged([r for r in written if r.op != "=~" or r.rhs], source)
        roles = find_roles(relations, phantoms)
        if not roles.observed:
            raise SemError("The model has no observed variable. Write, say, 'f =~ x1 + x2 + x3'.")
        count = len(roles.observed) + len(roles.latent)
        limits.check_limit(count, limits.VARIABLES, "variables in the model")
        vars(self).update(
            source=source,
            relations=relations,
            definitions=tuple(s for s in statements if isinstance(s, Definition)),
            constraints=tuple(s for s in statements if isinstance(s, Constraint)),
            roles=roles,
        )

    @property
    def observed(self) -> tuple[str, ...]:
        """The variables that the data must hold."""
        return self.roles.observed

    @property
    def latent(self) -> tuple[str, ...]:
        """The factors."""
        return self.roles.latent

    def independence(self, with_slopes: bool = False) -> "Spec":
        """Return the baseline model: only the covariates covary, and perhaps predict the rest."""
        covariates = self.roles.covariates
        predicted = [name for name in self.observed if with_slopes and name not in covariates]
        slopes = tuple(Relation(y, "~", x, {}, 0) for y in predicted for x in covariates)
        roles = Roles(self.observed, (), {}, covariates, (), (), frozenset(predicted))
        baseline = copy.copy(self)
        vars(baseline).update(
            text="", relations=slopes, definitions=(), constraints=(), roles=roles
        )
        return baseline

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Spec({self.text!r})"


def _merged(relations: list[Relation], source: Source) -> tuple[Relation, ...]:
    """Make one relation of all mentions of a parameter."""
    merged: dict[Key, Relation] = {}
    for relation in relations:
        lhs, op, rhs, modifiers, position = relation
        if lhs == rhs and op in ("=~", "~"):
            message = f"'{lhs}' cannot depend on itself. For a variance, write '{lhs} ~~ {lhs}'."
            raise source.error(position, message)
        if op == "~*~" and lhs != rhs:
            raise source.error(position, f"A scale factor is written '{lhs} ~*~ {lhs}'.")
        if op in ("=~", "~") and (rhs, "~" if op == "=~" else "=~", lhs) in merged:
            message = "The statements conflict: this path is both a loading and a regression."
            raise source.error(position, f"{message} Keep one of them.")
        key = parameter_key(lhs, op, rhs)
        if known := merged.get(key):
            combined = merge_modifiers(known.modifiers, modifiers, source, position)
            relation = known._replace(modifiers=combined)
        merged[key] = relation
    return tuple(merged.values())
