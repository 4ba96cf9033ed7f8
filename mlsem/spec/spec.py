"""The parsed model: what the text says, before any default or data."""

import copy
from dataclasses import dataclass, field, replace

from mlsem import limits
from mlsem.errors import SemError, kind_of
from mlsem.spec.roles import Roles, find_roles
from mlsem.syntax.parser import merge_modifiers, parse_with_terms
from mlsem.syntax.source import Source
from mlsem.syntax.statements import Constraint, Definition, Key, Relation, parameter_key
from mlsem.syntax.terms import Term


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
    terms: dict[str, Term] = field(init=False, compare=False)
    written: "Spec | None" = field(init=False, compare=False, default=None)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise SemError(
                f"A model is text in lavaan's syntax or a Spec, not {kind_of(self.text)}. "
                "The model comes first and the data second."
            )
        source = Source.cleaned(self.text)
        statements, terms = parse_with_terms(source)
        written = [s for s in statements if isinstance(s, Relation)]
        phantoms = [r.lhs for r in written if r.op == "=~" and not r.rhs]
        relations = _merged([r for r in written if r.op != "=~" or r.rhs], source)
        roles = find_roles(relations, phantoms)
        if not roles.observed:
            raise SemError("The model has no observed variable. Write, say, 'f =~ x1 + x2 + x3'.")
        count = len(roles.observed) + len(roles.latent)
        limits.check_limit(count, limits.VARIABLES, "variables in the model")
        _check_terms(terms, relations, roles, source)
        vars(self).update(
            source=source,
            relations=relations,
            definitions=tuple(s for s in statements if isinstance(s, Definition)),
            constraints=tuple(s for s in statements if isinstance(s, Constraint)),
            roles=roles,
            terms=terms,
        )

    @property
    def observed(self) -> tuple[str, ...]:
        """The observed variables. A term is one of them; in a fit's `spec`, each column is."""
        return self.roles.observed

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that the data must hold: the observed variables, or those behind a term."""
        spec = self.written or self
        plain = [name for name in spec.observed if name not in spec.terms]
        behind = [part.variable for term in spec.terms.values() for part in term.parts]
        return tuple(dict.fromkeys(plain + behind))

    @property
    def latent(self) -> tuple[str, ...]:
        """The factors."""
        return self.roles.latent

    def independence(self, with_slopes: bool = False) -> "Spec":
        """Return the baseline model: only the covariates covary, and perhaps predict the rest.

        It keeps the nuisance regressions, so that they add nothing to its χ² either.
        """
        covariates = self.roles.covariates
        predicted = [name for name in self.observed if with_slopes and name not in covariates]
        slopes = tuple(Relation(y, "~", x, {}, 0) for y in predicted for x in covariates)
        roles = Roles(self.observed, (), {}, covariates, (), (), frozenset(predicted))
        roles = replace(roles, nuisance=self.roles.nuisance)
        baseline = self.rewritten(slopes, roles)
        vars(baseline).update(text="", definitions=(), constraints=(), written=None)
        return baseline

    def rewritten(self, relations: tuple[Relation, ...], roles: Roles) -> "Spec":
        """Return this model with other relations, free of terms. It keeps this one as `written`."""
        spec = copy.copy(self)
        vars(spec).update(relations=relations, roles=roles, terms={}, written=self)
        return spec

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Spec({self.text!r})"


def _check_terms(
    terms: dict[str, Term], relations: tuple[Relation, ...], roles: Roles, source: Source
) -> None:
    predictors = {relation.rhs for relation in relations if relation.op == "~"}
    for name, term in terms.items():
        for factor in (part.variable for part in term.parts if part.variable in roles.latent):
            raise source.error(
                term.position,
                f"'{name}' involves the latent variable '{factor}'. Products, categories and "
                "splines can be made only of observed variables. Use a scale score, or compare "
                "groups.",
            )
        if name in roles.endogenous or name not in predictors:
            message = f"'{name}' is a term, which can only be a predictor, on the right of '~'."
            raise source.error(term.position, f"{message} Otherwise, add it as a column.")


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
