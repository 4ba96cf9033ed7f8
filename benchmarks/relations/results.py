"""All that a fit reports, as figures by name, and where two fits differ."""

import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import mlsem
from benchmarks.relations.cases import Case

ADDED = "y02 ~~ y12"  # a parameter that no case has, for the tests
Figures = dict[str, float]


def _name(row: Any) -> str:
    sides = sorted([row.lhs, row.rhs]) if row.op == "~~" else [row.lhs, row.rhs]
    return " ".join(filter(None, [sides[0], row.op, sides[1], getattr(row, "group", "")]))


def _by_row(title: str, table: pd.DataFrame, *columns: str) -> Figures:
    rows = table.itertuples()
    return {f"{title} {x} {_name(row)}": getattr(row, x) for row in rows for x in columns}


def _by_index(title: str, values: pd.Series | pd.DataFrame) -> Figures:
    flat = values.stack() if isinstance(values, pd.DataFrame) else values
    keys = (" ".join(map(str, np.atleast_1d(key))) for key in flat.index)
    return {f"{title} {key}": value for key, value in zip(keys, flat, strict=True)}


def estimates(case: Case) -> Figures:
    """Return the estimates, χ² and its df."""
    fit = case.fit()
    return _by_row("estimate", fit.estimates(), "est") | _by_index(
        "measure", fit.fit_measures(["chisq", "df"])
    )


def everything(case: Case) -> Figures:
    """Return the fit measures, the standardized solution, the residuals and every test."""
    fit, labels = case.fit(), [f"t{g}" for g in range(case.n_groups)]
    wider = case.fit(ADDED.replace("~~ ", f"~~ c({', '.join(labels)})*"))
    figures = _by_index("measure", fit.fit_measures()) | _by_index("rsquare", fit.rsquare())
    figures |= _by_row("standardized", fit.standardized(), "est", "se")
    figures |= _by_row("modindex", fit.modindices(), "mi")
    figures |= _by_index("residual", fit.residuals("standardized"))
    figures |= _by_index("score test", fit.score_test(add=ADDED).loc["total"])
    figures |= _by_index("Wald test", wider.wald_test([f"{x} == 0" for x in labels]))
    if fit.fit_measures().filter(regex="^pvalue").notna().any():  # else lrt is refused
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mlsem.SemWarning)
            figures |= _by_index("lrt", mlsem.lrt(fit, wider).iloc[1][["chisq_diff", "df_diff"]])
    return figures | {"admissible": fit.admissible}


def differences(first: Figures, second: Figures, exempt: str, tolerance: float) -> Iterator[str]:
    """Yield a line for each figure that differs, unless its name matches the pattern `exempt`.

    Which parameters have a modification index depends on which are fixed.
    """
    for name in first | second:
        if (exempt and re.search(exempt, name)) or (
            name.startswith("modindex") and not (name in first and name in second)
        ):
            continue
        one, other = first.get(name, np.inf), second.get(name, np.inf)
        is_close = math.isclose(one, other, rel_tol=tolerance, abs_tol=tolerance)
        if not (is_close or (math.isnan(one) and math.isnan(other))):
            yield f"{name}: {one:.7g} and {other:.7g}"
