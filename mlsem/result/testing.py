"""A fit's methods that test restrictions without refitting."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlsem.analysis.modindices import modification_indices
from mlsem.arguments import texts
from mlsem.errors import SemError
from mlsem.inference.fitted import require_optimum
from mlsem.inference.releases import equalities, named_releases
from mlsem.inference.score import ScoreTests
from mlsem.inference.wald import wald_test
from mlsem.linalg import quiet_numerics
from mlsem.report import frames
from mlsem.report.comparison import tests_frame
from mlsem.result.base import FitBase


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
        """Test equalities among labels jointly, such as `"a == b; ab == 0"`: `chisq df pvalue`."""
        require_optimum(self.fitted, "Wald tests")
        test = wald_test(self.fitted, "\n".join(texts("constraints", constraints)))
        return tests_frame({"Wald test": test}).iloc[0]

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
        return tests_frame({"total": tests.of(everyone), **each})
