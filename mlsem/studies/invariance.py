"""The ladder of measurement invariance, and the equalities that break it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mlsem.analysis.measures import fit_measures
from mlsem.estimation.rescaling import marker_rows
from mlsem.inference.fitted import Fitted
from mlsem.inference.lrt import compare
from mlsem.inference.score import Release, ScoreTests
from mlsem.spec.equalities import equality_class

_STEPS = {
    "thresholds": "thresholds",
    "metric": "loadings",
    "scalar": "intercepts",
    "strict": "residuals",
}


def ladder(ordinal: bool) -> dict[str, tuple[str, ...]]:
    """Name each step, with the classes that it holds equal (Wu and Estabrook 2016 if ordinal)."""
    steps: dict[str, tuple[str, ...]] = {"configural": ()}
    for name, added in _STEPS.items():
        if ordinal or added != "thresholds":
            steps[name] = (*next(reversed(steps.values())), added)
    return steps


def index_suffix(fitted: Fitted) -> str:
    """Choose the version of CFI and RMSEA that suits the estimator."""
    if not fitted.model.settings.estimator.scales_test:
        return ""
    return "_scaled" if fitted.model.settings.ordered else "_robust"


def comparisons(fits: Mapping[str, Fitted]) -> Iterator[dict[str, float]]:
    """Yield each step's fit, and its change from the last step that converged."""
    previous: tuple[Fitted, dict[str, float]] | None = None
    for fitted in fits.values():
        measures, suffix = fit_measures(fitted), index_suffix(fitted)
        indices = {name: measures.get(name + suffix, np.nan) for name in ("cfi", "rmsea")}
        indices["srmr"] = measures["srmr"]
        row = {"chisq": fitted.test.scaled, "df": fitted.df, **indices}
        if fitted.testable:
            if previous:
                test = compare({"wider": previous[0], "narrower": fitted}, False).differences[0]
                row |= {"chisq_diff": test.scaled, "df_diff": test.df, "pvalue": test.pvalue}
                row |= {
                    f"{name}_diff": value - previous[1][name] for name, value in indices.items()
                }
            previous = fitted, indices
        yield row


def strained_equalities(fitted: Fitted) -> Iterator[dict[str, Any]]:
    """Test letting each parameter of the step's newest class differ among all the groups.

    A marker counts too: it is fixed alike in all groups, and the other loadings can replace it.
    """
    model, table = fitted.model, fitted.table
    newest, markers = model.settings.group_equal[-1], set(marker_rows(model, 0).tolist())
    by_group = table.index.reshape(len(table.groups), -1)
    releases, members = [], {}
    for i, row in enumerate(table.rows[table.span(0)]):
        if equality_class(row, table.spec.roles) != newest or row.given:
            continue
        anchored = i in markers or (row.lhs in model.settings.n_thresholds and not row.free)
        tied = (by_group[1:, i] == by_group[0, i]).all() and (row.free or anchored)
        if tied:
            members[row.name] = len(releases) + np.arange(len(by_group) - 1)
            releases += [
                Release(row.name, g, (row.lhs, row.op, row.rhs)) for g in range(1, len(by_group))
            ]
    tests = ScoreTests(fitted, releases)
    for name, which in members.items():
        if (test := tests.of(which)).df:
            yield {"parameter": name, "chisq": test.statistic, "df": test.df, "pvalue": test.pvalue}
