"""A fit's methods that describe its data."""

import numpy as np
import pandas as pd

from mlsem.data.patterns import pattern_codes
from mlsem.fit.base import FitBase
from mlsem.inference.influence import cases_of
from mlsem.linalg import Mask, quiet_numerics
from mlsem.report import frames


class SampleMethods(FitBase):
    """Groups and missing values."""

    @quiet_numerics()
    def group_chisq(self) -> pd.DataFrame:
        """Return each group's number of rows and its share of χ²."""
        sample = self.fitted.model.sample
        columns = {"nobs": [group.n for group in sample.groups], **self.fitted.group_tests()}
        return pd.DataFrame(columns, index=pd.Index(sample.labels, name="group"))

    def _present(self) -> list[Mask]:
        groups = self.fitted.model.sample.groups
        return [~np.isnan(cases_of(group, "Describing missing values").values) for group in groups]

    def missing_patterns(self) -> pd.DataFrame:
        """Return the patterns among the rows used, commonest first and indexed by their counts.

        A cell is True where the variable is observed.
        """
        parts = []
        for present in self._present():
            shown, _, counts = pattern_codes(~present)
            order = np.argsort(-counts, kind="stable")
            index = pd.Index(counts[order], name="rows")
            parts.append(
                pd.DataFrame(present[shown[order]], index, list(self.fitted.model.sample.names))
            )
        return frames.by_group(self.fitted.table.groups, parts)

    def coverage(self) -> pd.DataFrame:
        """Return the share of the rows used in which each pair of variables is observed."""
        names = self.fitted.model.sample.names
        parts = [frames.square(1.0 * x.T @ x / len(x), names) for x in self._present()]
        return frames.by_group(self.fitted.table.groups, parts)
