"""Tables of the tests that need no refit: modification indices, Wald tests and score tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlsem.arguments import texts
from mlsem.errors import SemError, warn
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.estimates import Estimates
from mlsem.inference.fitted import Fitted, require_optimum
from mlsem.inference.modindices import modification_indices
from mlsem.inference.restrictions import equalities, named_restrictions
from mlsem.inference.score import ScoreTests
from mlsem.inference.wald import hotelling_pvalue, wald_test
from mlsem.linalg import quiet_numerics
from mlsem.report import frames
from mlsem.report.comparison import tests_frame


@quiet_numerics()
def modification_table(fitted: Fitted) -> pd.DataFrame:
    """Tabulate the modification indices."""
    require_optimum(fitted, "modification indices")
    columns = modification_indices(fitted)
    text = {name: columns.pop(name) for name in ("lhs", "op", "rhs")}
    groups = frames.group_column(fitted.table.groups, columns.pop("group"))
    return pd.DataFrame(text | groups | columns)


def wald_row(estimates: Estimates, constraints: str | Sequence[str]) -> pd.Series:
    """Label the joint Wald test of these equalities."""
    test = wald_test(estimates, "\n".join(texts("constraints", constraints)))
    table = tests_frame({"Wald test": test})
    if cluster_df := estimates.model.sample.cluster_df:
        _check_enough_clusters(test, cluster_df)
        table["pvalue_cluster"] = hotelling_pvalue(test, cluster_df)
    return table.iloc[0]


def score_table(
    fitted: Fitted, release: str | Sequence[str] | None, add: str | Sequence[str] | None
) -> pd.DataFrame:
    """Tabulate the score test of all these restrictions, and then that of each."""
    require_optimum(fitted, "score tests")
    if release is None and add is None:
        lifted = equalities(fitted)
    else:
        lifted = named_restrictions(fitted, texts("release", release), "\n".join(texts("add", add)))
    if not lifted:
        raise SemError("The model has no equality to release. To test a new parameter, use add.")
    tests, everyone = ScoreTests(fitted, lifted), np.arange(len(lifted))
    each = {restriction.name: tests.of(everyone[[k]]) for k, restriction in enumerate(lifted)}
    total = tests.of(everyone)
    _check_enough_clusters(total, fitted.model.sample.cluster_df)
    return tests_frame({"total": total, **each})


def _check_enough_clusters(test: ChiSquare, cluster_df: int) -> None:
    if 0 < cluster_df <= test.df:
        warn(
            f"The clusters can support a joint test of fewer than {cluster_df} restrictions, so "
            "this one means nothing. Test fewer at a time, or use pvalue_cluster of mlsem.lrt."
        )
