"""A published covariance matrix that carries its means and SDs."""

from typing import ClassVar

import pandas as pd


class Moments(pd.DataFrame):
    """A table's covariances, or its correlations if it has no SDs, as a DataFrame.

    It serves as `sample_cov` and as `sample_mean`. Whatever is computed from it is a plain
    DataFrame, which no longer has the means.

    Attributes
    ----------
    means : Series or None
        The means, if the table has them.
    sds : Series or None
        The standard deviations, unless the table has correlations alone.
    """

    _metadata: ClassVar[list[str]] = ["means", "sds"]
    means: pd.Series | None = None
    sds: pd.Series | None = None
