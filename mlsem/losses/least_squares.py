"""Least squares: `n/2 r' W r`, for the `m` residual statistics `r`. The estimators differ in `W`.

`Δ` is the `(m, k)` Jacobian of the implied statistics, and `Γ` is `n` times the covariance of the
sample's (Browne 1984). The steps are those of Gauss and Newton.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mlsem.data.arrangement import Statistics
from mlsem.linalg import Array, Indices, Members, augmented
from mlsem.losses.base import Candidates, Loss, LossPoint
from mlsem.losses.weights import Weights
from mlsem.structure.implied import Implied, Selection
from mlsem.structure.statistics import ImpliedStatistics


class LeastSquares(Loss):
    """The distance from one block's statistics. With `normal_cov`, `Γ` is normal theory's."""

    needs_definite_cov = False

    def __init__(
        self,
        block: int,
        n: float,
        statistics: Statistics,
        weights: Weights,
        normal_cov: Array | None = None,
    ) -> None:
        self.blocks, self.n, self.statistics = (block,), n, statistics
        self.weights, self._normal_cov = weights, normal_cov

    def at(
        self, implied: Sequence[Implied], cells: Sequence[Selection], members: Members = None
    ) -> "SquaresPoint":
        """Evaluate at the block's matrices."""
        statistics = ImpliedStatistics(implied[0], self.statistics.arrangement)
        return SquaresPoint(statistics, self, cells[0])

    def working_size(self, n_parameters: int) -> int:
        """Count the entries of `Δ`."""
        return n_parameters * max(n_parameters, len(self.statistics.values))

    @cached_property
    def gamma(self) -> Array:
        """`Γ`. Under normal theory its entry for `s_ij` and `s_kl` is `c_ik c_jl + c_il c_jk`."""
        if self._normal_cov is None:
            assert self.statistics.gamma is not None
            return self.statistics.gamma
        i, j = self.statistics.arrangement.row, self.statistics.arrangement.column
        # Columns are gathered first, while the matrix is small; whole rows then copy quickly.
        by_row, by_column = (augmented(self._normal_cov).take(x, 1) for x in (i, j))
        gamma = by_row.take(i, 0) * by_column.take(j, 0)
        gamma += by_column.take(i, 0) * by_row.take(j, 0)
        return gamma

    def whitened(self, columns: Array) -> Array:
        """Multiply by a square root of `W`, so that plain sums of squares are weighted ones."""
        return self.weights.root(columns)

    def weighted(self, whitened: Array) -> Array:
        """Complete `whitened` to a multiplication by `W`."""
        return self.weights.transposed_root(whitened)


class SquaresPoint(LossPoint):
    """That loss at given values. `residuals` are whitened."""

    def __init__(
        self, statistics: ImpliedStatistics, loss: LeastSquares, selection: Selection
    ) -> None:
        self.statistics, self.loss, self.selection = statistics, loss, selection
        gaps = loss.statistics.values - statistics.values
        self.residuals = loss.whitened(gaps[..., None])[..., 0]
        self.value = loss.n / 2 * np.vecdot(self.residuals, self.residuals)

    def reselected(self, cells: Sequence[Selection]) -> "SquaresPoint":
        """Return the same point, to differentiate in other cells."""
        return SquaresPoint(self.statistics, self.loss, cells[0])

    @cached_property
    def plain_jacobian(self) -> Array:
        """`Δ`."""
        return self.statistics.jacobian(self.selection)

    @cached_property
    def whitened_jacobian(self) -> Array:
        """`Δ`, in the metric of the weights."""
        return self.loss.whitened(self.plain_jacobian)

    @cached_property
    def covariances_with_scores(self) -> Array:
        """`Γ W Δ`: the covariances of the statistics with the scores."""
        return self.loss.gamma @ self.loss.weighted(self.whitened_jacobian)

    def gradient(self) -> Array:
        """Return `-n Δ' W r`."""
        return -self.loss.n * (self.residuals[..., None, :] @ self.whitened_jacobian)[..., 0, :]

    def information(self) -> Array:
        """Return `n Δ' W Δ`."""
        return self.loss.n * (self.whitened_jacobian.mT @ self.whitened_jacobian)

    def meat(self) -> Array:
        """Return `n Δ' W Γ W Δ`, the covariance of the scores."""
        whitened = self.loss.whitened(self.covariances_with_scores)
        return self.loss.n * (self.whitened_jacobian.T @ whitened)

    def candidates(self, free: Indices, fixed: Indices, given: Indices) -> Candidates:
        """Take the fixed cells' derivatives, with no matrix over all pairs of them."""
        both, n = self.reselected([self.selection[np.append(free, fixed)]]), self.loss.n
        own, added = np.split(both.whitened_jacobian, [len(free)], axis=1)
        gradient = both.gradient()[len(free) :]
        return Candidates(n * (added.T @ own), n * (added * added).sum(0), gradient)

    def moment_jacobian(self, variables: Indices, units: Array) -> Array:
        """Return `Δ`, ordered by these observed variables and in their `units`."""
        arrangement = self.statistics.arrangement
        outcome = np.where(arrangement.is_ordinal, 1, np.append(1, units))
        other = outcome.copy()
        other[arrangement.given] **= -1  # a slope's unit has its covariate's below the line
        each = outcome[arrangement.row] * other[arrangement.column]
        return (self.plain_jacobian / each[:, None])[arrangement.order(variables)]


def squares_points(points: Sequence[LossPoint]) -> list[SquaresPoint]:
    """Return the points of a fit by least squares, as what they are."""
    found = [point for point in points if isinstance(point, SquaresPoint)]
    assert len(found) == len(points)
    return found
