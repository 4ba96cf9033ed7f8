"""The APA tables of a comparison."""

from typing import Any

import pandas as pd

from bayes.posterior.result import Posterior
from bayes.report import summary
from mlsem import Fit, Table
from mlsem.engine import apa


def side_by_side(
    fit: Fit, posterior: Posterior, rows: pd.DataFrame, standardized: bool
) -> list[Table]:
    """Tabulate the fit of both, and then each group's estimates."""
    both: dict[str, Any] = {"ML": fit, "Posterior": posterior}
    title = "Standardized Estimates" if standardized else "Parameter Estimates"
    rows = summary.marking_bounds(rows)
    own = {"mle": "est", "mle_lower": "ci_lower", "mle_upper": "ci_upper"}
    where = [
        "" if label is None else f": {label}" for label in rows.get("group", [None] * len(rows))
    ]
    tables = [apa.measures_table(both, None)]
    for ending, part in rows.drop(columns="group", errors="ignore").groupby(where, sort=False):
        mle = part.drop(columns=[*own.values(), "diff_se", "sd_ratio"]).rename(columns=own)
        frames = {"ML": mle, "Posterior": part.drop(columns="se")}
        tables.append(apa.cautioned(apa.side_by_side(frames, f"{title}{ending}", digits=3), both))
    return tables
