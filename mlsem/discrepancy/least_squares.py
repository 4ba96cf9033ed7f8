"""Least squares: `n/2 r' W r` for the residual statistics `r`. The estimators differ in `W`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlsem.data.arrangement import Statistics
from mlsem.discrepancy.weights import Diagonal, Full, NormalTheory, Weights
from mlsem.estimators import Estimator
from mlsem.linalg import Array, augmented


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The discrepancy from a group's statistics. With `normal_cov`, `gamma` is normal theory's."""

    n: float
    statistics: Statistics
    weights: Weights
    normal_cov: Array | None

    @cached_property
    def gamma(self) -> Array:
        """The statistics' covariance, times n."""
        if self.normal_cov is None:
            assert self.statistics.gamma is not None
            return self.statistics.gamma
        i, j = self.statistics.arrangement.row, self.statistics.arrangement.column
        # Columns are gathered first, while the matrix is small; whole rows then copy quickly.
        by_row, by_column = (augmented(self.normal_cov).take(x, 1) for x in (i, j))
        gamma = by_row.take(i, 0) * by_column.take(j, 0)
        gamma += by_column.take(i, 0) * by_row.take(j, 0)
        return gamma

    def whitened(self, columns: Array) -> Array:
        """Multiply by a square root of `W`, so that plain sums of squares are weighted ones."""
        return self.weights.root(columns)

    def weighted(self, whitened: Array) -> Array:
        """Complete `whitened` to a multiplication by `W`."""
        return self.weights.transposed_root(whitened)

    def residuals(self, implied: Array) -> Array:
        """Return the whitened sample less implied statistics."""
        return self.whitened((self.statistics.values - implied)[..., None])[..., 0]


def least_squares(
    n: float, statistics: Statistics, cov: Array, estimator: Estimator, label: Any
) -> LeastSquares:
    """Build an estimator's discrepancy. Normal theory at `cov` serves where the estimator says."""
    own = None if estimator.normal_theory else statistics.gamma
    arrangement, weights = statistics.arrangement, estimator.discrepancy
    chosen: Weights
    if weights == "identity":
        chosen = Diagonal(np.ones(len(arrangement)))
    elif weights == "diagonal":
        moments, i, j = augmented(cov), arrangement.row, arrangement.column
        normal = moments[i, i] * moments[j, j] + moments[i, j] ** 2
        chosen = Diagonal(normal if own is None else own.diagonal())
    else:
        chosen = NormalTheory(arrangement, cov) if own is None else Full(own, label)
    is_normal = statistics.gamma is None or estimator.se == "robust.sem.nt"
    return LeastSquares(n, statistics, chosen, cov if is_normal else None)
