"""From the arguments of `cfa`, `sem` or `growth` to a model joined to its checked data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pandas as pd

from mlsem.arguments import several
from mlsem.data.frame import as_frame, sample_from_frame
from mlsem.data.ordinal import ordinal_columns
from mlsem.data.sample import Sample
from mlsem.data.statistics import is_by_group, sample_from_statistics
from mlsem.data.terms import categorical_predictors, sample_with_terms
from mlsem.errors import SemError, listing
from mlsem.estimation.model import Model
from mlsem.options import Options, Settings, resolve
from mlsem.spec.spec import Spec
from mlsem.spec.table import ParameterTable, build_table


@dataclass(frozen=True)
class Request(Options):
    """A model, its data and the options.

    Parameters
    ----------
    model : Spec or str
        The model, in lavaan's syntax.
    data : DataFrame, optional
        One row for each case. It is never changed.
    sample_cov : DataFrame, optional
        Covariances (divisor n - 1) in place of `data`; for groups, a dict of them by group.
    sample_mean : Series, optional
        The means that go with `sample_cov`; for groups, a dict.
    sample_nobs : int, optional
        The number of cases behind `sample_cov`; for groups, a dict.
    """

    model: Spec | str
    data: pd.DataFrame | None = None
    _: KW_ONLY
    sample_cov: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[Any, pd.DataFrame] | None = None
    sample_mean: pd.Series | Sequence[Any] | Mapping[Any, Any] | None = None
    sample_nobs: int | Sequence[int] | Mapping[Any, int] | None = None


def prepare(request: Request, growth: bool = False) -> tuple[Model, list[str]]:
    """Check everything, and return the model with the warnings that its input calls for."""
    spec = request.model if isinstance(request.model, Spec) else Spec(request.model)
    spec = spec.written or spec  # a fit's terms are coded anew for other data
    grouped = request.group is not None or is_by_group(request.sample_cov)
    has_intercepts = any(relation.op == "~1" for relation in spec.relations)
    data = None if request.data is None else as_frame(request.data)
    declared = several(request.ordered)
    categorical = [] if data is None else categorical_predictors(spec, data, declared)
    ordinal, notes = _ordinal_outcomes(spec, data, request, categorical)
    has_means = has_intercepts or request.sample_mean is not None
    settings = resolve(
        request, growth=growth, has_means=has_means, grouped=grouped, ordered=ordinal
    )
    if has_intercepts and not settings.meanstructure:
        raise SemError("The model has intercepts ('~1'), so meanstructure cannot be False.")
    if data is None:
        _check_statistics_suffice(request, settings, spec)
        if request.meanstructure is None and request.sample_mean is None and grouped:
            unmeant = replace(request, meanstructure=has_intercepts)
            settings = resolve(unmeant, growth=growth, has_means=has_means, grouped=grouped)
        statistics = request.sample_cov, request.sample_mean, request.sample_nobs
        sample, columns = sample_from_statistics(*statistics, spec.observed, settings), []
        if isinstance(request.sample_cov, pd.DataFrame):
            columns = request.sample_cov.columns.tolist()
    else:
        for name in ("sample_cov", "sample_mean", "sample_nobs"):
            if getattr(request, name) is not None:
                raise SemError(f"Give either data or {name}, not both.")
        if spec.terms or categorical:
            spec, sample = sample_with_terms(spec, data, settings, categorical)
            settings = _with_terms_free(settings, spec, sample)
        else:
            sample = sample_from_frame(data, spec.observed, settings, spec.roles.covariates)
        columns = data.columns.tolist()
    if ordinal:
        counts = {name: len(categories) - 1 for name, categories in sample.categories.items()}
        settings = replace(settings, n_thresholds=counts)
    elif settings.estimator.discrepancy == "diagonal" and request.ordered is None:
        notes.append(
            f"{settings.estimator.name} is meant for ordinal items, but all variables are treated "
            "as continuous. Name the items with ordered, or confirm with ordered=False."
        )
    table = build_table(spec, settings, sample.labels)
    notes += [*sample.notes, *_surprises(table, settings, set(columns))]
    return Model.of(table, sample, settings), notes


def _with_terms_free(settings: Settings, spec: Spec, sample: Sample) -> Settings:
    """Exempt from `group_equal` the regressions that only account for a term of an outcome."""
    computed = sample.design.columns if sample.design and settings.group_equal else {}
    names = [name for name in computed if name in spec.roles.endogenous]
    exempt = [f"`{name}` ~~ `{name}`" for name in names]
    exempt += [
        f"`{lhs}` ~ `{rhs}`" for lhs, op, rhs, _, _ in spec.relations if lhs in names and op == "~"
    ]
    exempt += [f"`{name}` ~ 1" for name in names if settings.meanstructure]
    return replace(settings, group_partial=(*settings.group_partial, *exempt))


def _ordinal_outcomes(
    spec: Spec, data: pd.DataFrame | None, options: Options, categorical: Sequence[str]
) -> tuple[tuple[str, ...], list[str]]:
    """Find the outcomes that are declared ordinal, and warn of covariates that are."""
    with_thresholds = {relation.lhs for relation in spec.relations if relation.op == "|"}
    declared = options.ordered is True or (
        options.ordered is not False and several(options.ordered)
    )
    if declared and (data is None or options.ranks):
        reason = "sample_cov: it needs the raw data" if data is None else "ranks=True"
        raise SemError(f"ordered does not go with {reason}.")
    if with_thresholds and (data is None or options.ranks or options.ordered is False):
        raise SemError("Thresholds ('|') need ordinal items: raw data, no ranks, no ordered=False.")
    if data is None or options.ranks:
        return (), []
    covariates = spec.roles.covariates
    found = {*ordinal_columns(data, options.ordered, spec.observed, covariates), *with_thresholds}
    notes = [
        f"The covariate '{name}' is ordinal, but enters the model as a number. If its steps may "
        f"differ in size, use dummy variables: C({name})."
        for name in covariates
        if name in found and name not in categorical and data[name].nunique() > 2
    ]
    return tuple(x for x in spec.observed if x in found and x not in covariates), notes


def _check_statistics_suffice(request: Request, settings: Settings, spec: Spec) -> None:
    if request.sample_cov is None:
        raise SemError("There are no data. Give a DataFrame, or sample_cov and sample_nobs.")
    for name in spec.terms:
        raise SemError(
            f"The term {name} needs the raw data, not sample_cov. If the matrix has a row for it, "
            f"name that row in backticks: `{name}`."
        )
    estimator = settings.estimator
    needs_rows = {
        "group (give sample_cov as a dict by group instead)": settings.group,
        "cluster": settings.cluster,
        "sampling_weights": settings.sampling_weights,
        f"missing='{settings.missing}'": settings.missing != "listwise",
        "ranks": settings.ranks,
        f"estimator='{estimator.name}' with se='{estimator.se}'": estimator.needs_cases,
    }
    for option, given in needs_rows.items():
        if given:
            raise SemError(f"The option {option} needs the raw data, not sample_cov.")


def _surprises(table: ParameterTable, settings: Settings, columns: set[Any]) -> Iterator[str]:
    """Warn where the model is probably not the one that was meant."""
    spec = table.spec
    if shadowed := [name for name in spec.latent if name in columns]:
        yield (
            f"The factor {listing(shadowed)} has the name of a column, which is not used. Rename "
            "the factor, or write '~' for a regression on the column."
        )
    for label, position in table.labels.items():
        row = table.rows[position]
        if row.op == "~" and (label in columns or label in spec.latent):
            yield (
                f"In '{row.lhs} ~ {label}*{row.rhs}', '{label}' is read as a label, though it is "
                f"also a variable. A product is written '{label}:{row.rhs}'; otherwise, choose "
                "another label."
            )
    for relation in spec.relations if len(table.groups) > 1 else ():
        if len(labels := relation.modifiers.get("label", ())) == 1 and not settings.group_equal:
            yield (
                f"The single label '{labels[0]}' holds its parameter equal in all groups. Write "
                f"c({', '.join([labels[0]] * len(table.groups))})* to say so, or a label for each."
            )
    if settings.growth:
        measured = {name for names in spec.roles.indicators.values() for name in names}
        zeroed = [
            row.lhs
            for row in table.rows[table.span(0)]
            if row.op == "~1"
            and row.value == 0
            and row.position is None
            and row.lhs not in measured
        ]
        if zeroed:
            yield (
                f"growth() fixes the intercept of {listing(zeroed)} to zero, as lavaan does. To "
                f"estimate it, add '{zeroed[0]} ~ 1'."
            )
