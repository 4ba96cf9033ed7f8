"""A fit's methods that test restrictions without refitting."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlsem.arguments import texts
from mlsem.errors import SemError, warn
from mlsem.fit.base import FitBase
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.fitted import require_optimum
from mlsem.inference.modindices import modification_indices
from mlsem.inference.restrictions import equalities, named_releases
from mlsem.inference.score import ScoreTests
from mlsem.inference.wald import hotelling_pvalue, wald_test
from mlsem.linalg import quiet_numerics
from mlsem.report import frames
from mlsem.report.comparison import tests_frame


class TestingMethods(FitBase):
    """Modification indices, Wald tests and score tests."""

    @quiet_numerics()
    def modindices(self) -> pd.DataFrame:
        """Return, for each parameter that could be freed, the expected drop in χ² and change."""
        require_optimum(self.fitted, "modification indices")
        columns = modification_indices(self.fitted)
        text = {name: columns.pop(name) for name in ("lhs", "op", "rhs")}
        groups = frames.group_column(self.fitted.table.groups, columns.pop("group"))
        return pd.DataFrame(text | groups | columns)

    @quiet_numerics()
    def wald_test(self, constraints: str | Sequence[str]) -> pd.Series:
        """Test equalities among labels jointly, such as `"a == b; ab == 0"`: `chisq df pvalue`.

        With clusters there is also `pvalue_cluster`, from the F distribution, which suits few.
        """
        require_optimum(self.fitted, "Wald tests")
        test = wald_test(self.fitted, "\n".join(texts("constraints", constraints)))
        table = tests_frame({"Wald test": test})
        if cluster_df := self.fitted.model.sample.cluster_df:
            _check_enough_clusters(test, cluster_df)
            table["pvalue_cluster"] = hotelling_pvalue(test, cluster_df)
        return table.iloc[0]

    @quiet_numerics()
    def score_test(
        self, release: str | Sequence[str] | None = None, add: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Test lifting restrictions, without refitting: a row "total", then one for each.

        Parameters
        ----------
        release : str or sequence of str, optional
            Equalities to release: rows of this table, or labels. By default all, unless `add`.
        add : str or sequence of str, optional
            Parameters to free, in model syntax, such as `"visual =~ x9; x7 ~~ x8"`.
        """
        require_optimum(self.fitted, "score tests")
        everything = release is None and add is None
        releases = (
            equalities(self.fitted)
            if everything
            else named_releases(
                self.fitted, texts("release", release), "\n".join(texts("add", add))
            )
        )
        if not releases:
            raise SemError(
                "The model has no equality to release. To test a new parameter, use add."
            )
        tests, everyone = ScoreTests(self.fitted, releases), np.arange(len(releases))
        each = {release.name: tests.of(everyone[[k]]) for k, release in enumerate(releases)}
        total = tests.of(everyone)
        _check_enough_clusters(total, self.fitted.model.sample.cluster_df)
        return tests_frame({"total": total, **each})


def _check_enough_clusters(test: ChiSquare, cluster_df: int) -> None:
    if 0 < cluster_df <= test.df:
        warn(
            f"The clusters can support a joint test of fewer than {cluster_df} restrictions, so "
            "this one means nothing. Test fewer at a time, or use pvalue_cluster of mlsem.lrt."
        )
