"""Compare fitted models."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mlsem.errors import SemError, warn
from mlsem.fit.result import Fit
from mlsem.inference.lrt import compare
from mlsem.linalg import quiet_numerics
from mlsem.report import frames
from mlsem.report.comparison import TestTable, lrt_frame
from mlsem.report.results import incomparable, named_results
from mlsem.report.tables.apa import tests_table
from mlsem.report.tables.table import Table

_USUAL_MEASURES = ("npar", "chisq", "df", "pvalue", "cfi", "tli", "rmsea", "srmr", "aic", "bic")
_VERSIONS = ("", "_scaled", "_robust", "_cluster")


def _named(fits: Sequence[Fit | Mapping[str, Fit]], named: Mapping[str, Fit]) -> dict[str, Fit]:
    """Name the fits, and refuse a posterior among them."""
    found, result = named_results(fits, named), {}
    for name, fit in found.items():
        if not isinstance(fit, Fit):
            raise SemError(f"'{name}' is not an ML fit. To rank posteriors, use bayes.fit_table.")
        result[name] = fit
    return result


def lrt(*fits: Fit | Mapping[str, Fit], check_nesting: bool = True, **named: Fit) -> TestTable:
    """Test nested models against each other, or one model against the saturated model.

    The scaled difference test is chosen to suit the estimator. Fits of different data, by
    different estimators, or without an optimum are refused.

    Parameters
    ----------
    *fits, **named : Fit
        The models, in any order. A keyword, or a key in a dict, names its row.
    check_nesting : bool
        Refuse a model whose implied moments the next larger one cannot reproduce.

    Returns
    -------
    DataFrame
        One row a model, by rising df: `df aic bic chisq chisq_diff df_diff pvalue rmsea`. With
        clusters there is also `pvalue_cluster`, which holds its level when they are few.
    """
    with quiet_numerics():
        fitted = {name: fit.fitted for name, fit in _named(fits, named).items()}
        comparison = compare(fitted, check_nesting)
        table = lrt_frame(comparison)
    for note in comparison.notes:
        warn(note)
    return table


def lrt_table(
    *fits: Fit | Mapping[str, Fit] | TestTable, check_nesting: bool = True, **named: Fit
) -> Table:
    """Tabulate likelihood-ratio tests in APA style, with a column for each model.

    It takes the arguments of `lrt`; or a result of `lrt`, or the `table` of `invariance`.
    """
    if len(fits) == 1 and not named and isinstance(fits[0], TestTable):
        return tests_table(fits[0])
    return tests_table(lrt(*fits, check_nesting=check_nesting, **named))


def fit_table(
    *fits: Fit | Mapping[str, Fit], measures: str | Sequence[str] | None = None, **named: Fit
) -> pd.DataFrame:
    """Put fit measures side by side, one column a model. The models need not be nested.

    By default the usual measures are shown, with their scaled and robust versions if any.
    """
    models = _named(fits, named)
    table = pd.DataFrame({name: fit.fit_measures() for name, fit in models.items()})
    if measures is None:
        versions = (x + suffix for x in _USUAL_MEASURES for suffix in _VERSIONS)
        measures = [name for name in versions if name in table.index]
    table = table.loc[frames.measure_names(measures, table.index)]
    if {"aic", "bic", "bic2", "logl"} & set(table.index):
        for reason in incomparable(models):
            warn(f"AIC and BIC cannot be compared: {reason}")
    return table
