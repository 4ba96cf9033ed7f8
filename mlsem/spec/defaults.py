"""The rows of one group: what the user wrote, completed by lavaan's defaults."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement

from mlsem import limits
from mlsem.options import Settings
from mlsem.spec import ordinal
from mlsem.spec.effect_coding import coded_origins
from mlsem.spec.parameter import Default, Parameter
from mlsem.spec.roles import Roles
from mlsem.spec.spec import Spec
from mlsem.syntax.statements import Relation, parameter_key


def group_rows(spec: Spec, settings: Settings, group: int, n_groups: int) -> list[Parameter]:
    """List one group's parameters. Every group has the same rows, in the same order."""
    roles = spec.roles
    sizes = (len(roles.exogenous_factors), len(roles.outcomes), len(roles.covariates))
    count = len(spec.relations) + len(roles.observed) + sum(n * (n - 1) // 2 for n in sizes)
    count += sum(map(len, roles.nuisance.values()))
    limits.check_limit(count * n_groups, limits.TABLE_ROWS, "rows in the parameter table")

    by_marker = not settings.std_lv and "loadings" not in settings.effect_coding
    rows = []
    for relation in spec.relations:
        lhs, op, rhs, modifiers, position = relation
        row = Parameter(lhs, op, rhs, group=group, position=position)
        if by_marker and op == "=~" and rhs == roles.indicators[lhs][0]:
            row.value = 1.0
        if modifiers:
            _modify(row, relation, spec, n_groups)
        if op not in ("=~", "~"):
            ordinal.check_written(row, bool(modifiers), spec, settings)
        rows.append(row)
    written = {row.key for row in rows if row.op not in ("=~", "~")}
    automatic = [*ordinal.thresholds(settings), *_covariances(roles, settings, group)]
    automatic += [(y, "~", x, None, False) for y, xs in roles.nuisance.items() for x in xs]
    automatic += [ordinal.spread(name, "~*~", settings, group) for name in settings.n_thresholds]
    if settings.meanstructure:
        automatic += _intercepts(roles, settings, group)
    return rows + [
        Parameter(lhs, op, rhs, value, given, group)
        for lhs, op, rhs, value, given in automatic
        if not written or parameter_key(lhs, op, rhs) not in written
    ]


def _modify(row: Parameter, relation: Relation, spec: Spec, n_groups: int) -> None:
    for kind, values in relation.modifiers.items():
        if len(values) not in (1, n_groups):
            groups = "are no groups" if n_groups == 1 else f"are {n_groups} groups"
            message = f"'{row.name}' has {len(values)} {kind} values, but there {groups}."
            raise spec.source.error(relation.position, message)
        value = values[row.group % len(values)]
        if kind == "fixed":
            row.value = value
        elif kind != "equal" and value is not None:
            setattr(row, kind, value)
    if row.start is not None and row.value is not None and "fixed" not in relation.modifiers:
        row.value = row.start  # as in lavaan, a marker is fixed at its starting value


def _covariances(roles: Roles, settings: Settings, group: int) -> Iterator[Default]:
    covariates = set(roles.covariates)
    loadings = Counter(name for names in roles.indicators.values() for name in names)
    sole = {names[0] for names in roles.indicators.values() if len(names) == 1}
    for name in roles.observed:
        if name in settings.n_thresholds:
            yield ordinal.spread(name, "~~", settings, group)
        elif name not in covariates:
            yield name, "~~", name, 0.0 if name in sole and loadings[name] == 1 else None, False
    # Equal loadings carry the first group's scale to the others.
    unit_variance = settings.std_lv and not (group and "loadings" in settings.group_equal)
    for name in roles.latent:
        yield name, "~~", name, 1.0 if unit_variance else None, False
    for names in (roles.exogenous_factors, roles.outcomes):
        for first, second in combinations(names, 2):
            both_latent = first in roles.indicators and second in roles.indicators
            yield first, "~~", second, 0.0 if settings.orthogonal and both_latent else None, False
    for first, second in combinations_with_replacement(roles.covariates, 2):
        yield first, "~~", second, None, settings.fixed_x


def _intercepts(roles: Roles, settings: Settings, group: int) -> Iterator[Default]:
    for name in roles.observed:
        given = settings.fixed_x and name in roles.covariates
        if name in settings.n_thresholds:
            yield ordinal.intercept(name, settings, group)
        elif name in roles.nuisance:
            yield name, "~1", "", None, False
        else:
            yield name, "~1", "", 0.0 if settings.growth and not given else None, given
    equal = settings.group_equal
    anchored = bool(group) and "intercepts" in equal and "means" not in equal
    coded = coded_origins(roles, settings)
    for name in roles.latent:
        free = name not in settings.zero_means if anchored else name in coded
        yield name, "~1", "", None if settings.growth or free else 0.0, False
