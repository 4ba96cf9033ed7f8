"""One group's share of a least-squares objective. Its steps are those of Gauss and Newton."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlsem.discrepancy.least_squares import LeastSquares
from mlsem.linalg import Array, Indices, Members
from mlsem.structure.implied import Implied, Selection
from mlsem.structure.layout import Layout
from mlsem.structure.statistics import ImpliedStatistics


@dataclass(frozen=True, eq=False)
class SquaresTerm:
    """The counterpart of `terms.Term` for least squares."""

    layout: Layout
    discrepancy: LeastSquares

    def at(self, values: Array, selection: Selection, members: Members = None) -> "SquaresPoint":
        """Evaluate at one group's values, ready to differentiate in the selected cells."""
        arrangement = self.discrepancy.statistics.arrangement
        statistics = ImpliedStatistics(Implied(self.layout, values), arrangement)
        return SquaresPoint(statistics, self.discrepancy, selection)


class SquaresPoint:
    """A term at given values. Derivatives are in the selected cells."""

    def __init__(
        self, statistics: ImpliedStatistics, discrepancy: LeastSquares, selection: Selection
    ) -> None:
        self.statistics, self.implied = statistics, statistics.implied
        self.discrepancy, self.selection = discrepancy, selection
        self.residuals = discrepancy.residuals(statistics.values)
        self.value = discrepancy.n / 2 * np.vecdot(self.residuals, self.residuals)

    def reselected(self, selection: Selection) -> "SquaresPoint":
        """Return the same point, to differentiate in other cells."""
        return SquaresPoint(self.statistics, self.discrepancy, selection)

    @cached_property
    def plain_jacobian(self) -> Array:
        """The derivatives of the implied statistics."""
        return self.statistics.jacobian(self.selection)

    @cached_property
    def whitened_jacobian(self) -> Array:
        """Those derivatives, in the metric of the weights."""
        return self.discrepancy.whitened(self.plain_jacobian)

    @cached_property
    def covariances_with_scores(self) -> Array:
        """`Γ W Δ`: the covariances of the statistics with the scores."""
        return self.discrepancy.gamma @ self.discrepancy.weighted(self.whitened_jacobian)

    def gradient(self) -> Array:
        """Return the first derivatives."""
        return (
            -self.discrepancy.n * (self.residuals[..., None, :] @ self.whitened_jacobian)[..., 0, :]
        )

    def information(self) -> Array:
        """Return `n Δ' W Δ`."""
        return self.discrepancy.n * (self.whitened_jacobian.mT @ self.whitened_jacobian)

    hessian = information

    def meat(self) -> Array:
        """Return `n Δ' W Γ W Δ`, the covariance of the scores."""
        whitened = self.discrepancy.whitened(self.covariances_with_scores)
        return self.discrepancy.n * (self.whitened_jacobian.T @ whitened)

    def border(self, inside: slice, outside: slice, given: Indices) -> tuple[Array, Array, Array]:
        """Return the second run's information with the first run, its diagonal and its gradient."""
        cells = np.arange(len(self.selection.u))
        both = self.reselected(self.selection[np.append(cells[inside], cells[outside])])
        free, added = np.split(both.whitened_jacobian, [inside.stop], axis=1)
        n = self.discrepancy.n
        return n * (added.T @ free), n * (added * added).sum(0), both.gradient()[inside.stop :]

    def jacobian(self, variables: Indices, units: Array) -> Array:
        """Differentiate the statistics, ordered by these observed variables, in their `units`."""
        arrangement = self.statistics.arrangement
        outcome = np.where(arrangement.is_ordinal, 1, np.append(1, units))
        other = outcome.copy()
        other[arrangement.given] **= -1  # a slope's unit has its covariate's below the line
        each = outcome[arrangement.row] * other[arrangement.column]
        return (self.plain_jacobian / each[:, None])[arrangement.order(variables)]
