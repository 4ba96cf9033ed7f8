"""Least squares: `n/2 r' W r` for the residual statistics `r`. The estimators differ in `W`."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from mlsem.data.arrangement import Arrangement, Statistics
from mlsem.errors import SemError, in_group
from mlsem.estimators import Estimator
from mlsem.linalg import Array, augmented

_SINGULAR = 1e-11  # the share of a statistic's variance that the others leave


def normal_gamma(arrangement: Arrangement, cov: Array) -> Array:
    """Return n times the covariance of the means and covariances of normal data."""
    moments, i, j = augmented(cov), arrangement.row, arrangement.column
    by_row, by_column = (
        moments.take(i, 1),
        moments.take(j, 1),
    )  # whole rows of these then copy quickly
    gamma = by_row.take(i, 0) * by_column.take(j, 0)
    gamma += by_column.take(i, 0) * by_row.take(j, 0)
    return gamma


class LeastSquares:
    """The discrepancy from one group's statistics, whose covariance is `gamma / n`.

    `weights` is "identity", or inverts the "diagonal" or the "full" matrix `basis`.
    """

    def __init__(
        self, n: float, statistics: Statistics, gamma: Array, basis: Array, weights: str, label: Any
    ) -> None:
        self.n, self.statistics, self.gamma = n, statistics, gamma
        self._root = np.ones(len(basis)) if weights == "identity" else basis.diagonal() ** -0.5
        if weights == "full":
            factor, failed = lapack.dpotrf(basis * np.outer(self._root, self._root), lower=1)
            if failed or not factor.diagonal().min() ** 2 > _SINGULAR:
                raise SemError(
                    f"WLS cannot be used: the covariance of the {len(gamma)} sample statistics is "
                    f"singular{in_group(label)}. It needs far more rows than statistics; use WLSMV."
                )
            self._root = lapack.dtrtri(factor, lower=1)[0] * self._root

    def whitened(self, columns: Array) -> Array:
        """Multiply by a square root of `W`, so that plain sums of squares are weighted ones."""
        return self._root[:, None] * columns if self._root.ndim == 1 else self._root @ columns

    def weighted(self, whitened: Array) -> Array:
        """Complete `whitened` to a multiplication by `W`."""
        return self._root[:, None] * whitened if self._root.ndim == 1 else self._root.T @ whitened

    def residuals(self, implied: Array) -> Array:
        """Return the whitened sample less implied statistics."""
        return self.whitened((self.statistics.values - implied)[..., None])[..., 0]


def least_squares(
    n: float, statistics: Statistics, cov: Array, estimator: Estimator, label: Any
) -> LeastSquares:
    """Build an estimator's discrepancy. Normal theory at `cov` serves where the estimator says."""
    basis = gamma = statistics.gamma
    if basis is None or estimator.normal_theory:
        basis = normal_gamma(statistics.arrangement, cov)
    if gamma is None or estimator.se == "robust.sem.nt":
        gamma = basis
    weights = "full" if estimator.discrepancy == "gls" else estimator.discrepancy
    return LeastSquares(n, statistics, gamma, basis, weights, label)
