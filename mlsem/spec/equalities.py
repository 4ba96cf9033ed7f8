"""Tie parameters together: by shared labels, by `equal()` and by `group_equal`."""

import re
from collections.abc import Iterable, Sequence

from mlsem.errors import SemError, suggestion
from mlsem.spec.defaults import Defaults
from mlsem.spec.parameter import Parameter
from mlsem.spec.roles import Roles
from mlsem.spec.spec import Spec
from mlsem.syntax.parser import parse
from mlsem.syntax.source import Source
from mlsem.syntax.statements import Relation, parameter_key

_GROUP_SUFFIX = re.compile(r"(.*)\.g([0-9]{1,6})", re.DOTALL)


def equality_class(row: Parameter, roles: Roles) -> str:
    """Name the class of `group_equal` that a parameter belongs to."""
    latent = row.lhs in roles.indicators
    if row.lhs in roles.covariates or row.lhs in roles.nuisance:
        return ""  # their moments are the groups' own, even if estimated
    if row.op == "~1":
        return "means" if latent else "intercepts"
    if row.op != "~~":
        return {"=~": "loadings", "~": "regressions", "|": "thresholds"}.get(row.op, "")
    if row.lhs == row.rhs:
        return "lv.variances" if latent else "residuals"
    if latent != (row.rhs in roles.indicators):
        return ""
    return "lv.covariances" if latent else "residual.covariances"


def find_rows(
    text: object, rows: Sequence[Parameter], context: str, others: Iterable[str] = ()
) -> list[int]:
    """Find the rows, in every group, that text such as `x3 ~ 1` or a label refers to."""
    if labelled := [i for i, row in enumerate(rows) if row.label and row.label == text]:
        return labelled
    try:
        statements = parse(Source.cleaned(str(text)))
    except SemError:
        statements = []
    keys = {parameter_key(*s[:3]) for s in statements if isinstance(s, Relation)}
    found = [i for i, row in enumerate(rows) if row.key in keys]
    if not keys or len({rows[i].key for i in found}) < len(keys):
        hint = suggestion(str(text), [*others, *(x for row in rows for x in (row.name, row.label))])
        raise SemError(f"{context} names '{text}', which is not a parameter of the model.{hint}")
    return found


def label_equalities(groups: list[list[Parameter]], spec: Spec, defaults: Defaults) -> None:
    """Give one label to each set of rows that `equal()` or `group_equal` ties."""
    for index, relation in enumerate(spec.relations):
        targets = relation.modifiers.get("equal", ())
        for group, rows in enumerate(groups if targets else ()):
            if target := targets[group % len(targets)]:
                _tie_to(rows[index], target, groups)
    if not defaults.group_equal:
        return
    exempt = {i for x in defaults.group_partial for i in find_rows(x, groups[0], "group_partial")}
    for index, copies in enumerate(zip(*groups, strict=True)):
        first = copies[0]
        held = equality_class(first, spec.roles) in defaults.group_equal and not first.given
        if index in exempt:
            if held and not any(row.free for row in copies):
                _release(copies, defaults)
        elif held and any(row.free for row in copies) and not any(row.label for row in copies):
            for row in copies:
                row.label = f".p{index + 1}."
        elif held:
            for row in copies:
                row.label = row.label or first.label


def _release(copies: Sequence[Parameter], defaults: Defaults) -> None:
    """Exempt a row that is fixed in every group: only a latent response's default can be freed."""
    first = copies[0]
    anchored = first.lhs in defaults.n_thresholds and "thresholds" in defaults.group_equal
    if not (anchored and first.position is None):
        advice = " List another indicator first, as the marker." if first.op == "=~" else ""
        raise SemError(f"group_partial names '{first.name}', which is fixed in all groups.{advice}")
    for row in copies[1:]:
        row.value = None


def _tie_to(row: Parameter, target: str, groups: list[list[Parameter]]) -> None:
    match = _GROUP_SUFFIX.fullmatch(target.rstrip())
    name, number = (match[1], int(match[2])) if match else (target.rstrip(), 1)
    rows = groups[number - 1] if 1 <= number <= len(groups) else []
    other = rows[find_rows(name, rows, "equal()")[0]]
    other.label = other.label or "".join(target.split())
    if row.label:  # whatever was tied to this row follows it
        old = row.label
        for tied in (tied for rows in groups for tied in rows if tied.label == old):
            tied.label = other.label
    row.label = other.label


def number_parameters(rows: Sequence[Parameter]) -> list[int]:
    """Give each row its index among the free parameters, or -1.

    Rows with one label share an index. If one of them is fixed, all are.
    """
    fixed: dict[str, Parameter] = {}
    for row in rows:
        if row.label and row.value is not None:
            first = fixed.setdefault(row.label, row)
            if first.value != row.value:
                raise SemError(
                    f"The statements conflict: '{first.name}' is fixed to {first.value:g} and "
                    f"'{row.name}' to {row.value:g}, but the label '{row.label}' makes them equal."
                )
    numbers: dict[str | int, int] = {}
    indices = []
    for position, row in enumerate(rows):
        if row.label in fixed:
            row.value = fixed[row.label].value
        indices.append(numbers.setdefault(row.label or position, len(numbers)) if row.free else -1)
    return indices
