"""The weights of least squares, each as a square root `R` with `W = R'R`."""

from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack

from mlsem.data.arrangement import Arrangement
from mlsem.errors import SemError, in_group
from mlsem.linalg import Array, augmented, inverse_root_and_logdet

_SINGULAR = 1e-11  # the share of a statistic's variance that the others leave


class Weights(Protocol):
    """A weight matrix. The statistics run along the last axis but one."""

    def root(self, columns: Array) -> Array:
        """Multiply by `R`."""

    def transposed_root(self, columns: Array) -> Array:
        """Multiply by `R'`."""


class Diagonal:
    """The inverses of these variances."""

    def __init__(self, variances: Array) -> None:
        self._scales = variances[:, None] ** -0.5

    def root(self, columns: Array) -> Array:
        """Multiply by `R`."""
        return self._scales * columns

    transposed_root = root


class Full:
    """The inverse of the statistics' covariance matrix."""

    def __init__(self, gamma: Array, label: Any) -> None:
        scales = gamma.diagonal() ** -0.5
        factor, failed = lapack.dpotrf(gamma * np.outer(scales, scales), lower=1)
        if failed or not factor.diagonal().min() ** 2 > _SINGULAR:
            raise SemError(
                f"WLS cannot be used: the covariance of the {len(gamma)} sample statistics is "
                f"singular{in_group(label)}. It needs far more rows than statistics, and no "
                "dummies or products beside means; use WLSMV."
            )
        self._root = lapack.dtrtri(factor, lower=1)[0] * scales

    def root(self, columns: Array) -> Array:
        """Multiply by `R`."""
        return self._root @ columns

    def transposed_root(self, columns: Array) -> Array:
        """Multiply by `R'`."""
        return self._root.T @ columns


class NormalTheory:
    """The weights of normal data with covariances `C`, which need no matrix over the statistics.

    With the residuals set out as a symmetric matrix `X`, `r' W r` is `tr(C⁻¹ X C⁻¹ X) / 2`.
    """

    def __init__(self, arrangement: Arrangement, cov: Array) -> None:
        self._row, self._column = arrangement.row, arrangement.column
        self._root = inverse_root_and_logdet(augmented(cov))[0]
        self._halves = np.where(self._row == self._column, 0.5, 1.0)[:, None]

    def _on_both_sides(self, matrix: Array, columns: Array) -> Array:
        """Return the entries of `M X M'`, for each column's `X`."""
        *batch, _, count = columns.shape
        size, row, column = len(matrix), self._row, self._column
        each = np.zeros((*batch, size, size, count))
        each[..., row, column, :] = each[..., column, row, :] = columns
        left = (matrix @ each.reshape(*batch, size, size * count)).reshape(each.shape)
        return (matrix @ left)[..., row, column, :]

    def root(self, columns: Array) -> Array:
        """Multiply by `R`."""
        return self._on_both_sides(self._root, columns) * self._halves**0.5

    def transposed_root(self, columns: Array) -> Array:
        """Multiply by `R'`."""
        return self._on_both_sides(self._root.T, columns * self._halves**-0.5) * self._halves
