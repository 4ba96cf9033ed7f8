"""Tests that are particular to least squares."""

from collections.abc import Sequence

import numpy as np

from mlsem.estimation.identification import invert
from mlsem.estimation.solution import Solution
from mlsem.inference.chi_square import ChiSquare
from mlsem.linalg import Array, augmented
from mlsem.losses.least_squares import LeastSquares, SquaresPoint, squares_points
from mlsem.losses.normal import Normal
from mlsem.losses.weights import NormalTheory
from mlsem.structure.directions import free_moments


def residual_based_statistics(solution: Solution, covs: Sequence[Array]) -> Array:
    """Return each group's share of Browne's (1984) normal-theory test of the residuals.

    It is what one step of GLS, weighted by `covs`, would leave. It is χ² for any estimator.
    """
    objective, points = solution.objective, []
    for point, cov in zip(squares_points(solution.point.losses), covs, strict=True):
        own = point.loss
        weights = NormalTheory(own.statistics.arrangement, cov)
        gls = LeastSquares(own.blocks[0], own.n, own.statistics, weights)
        points.append(SquaresPoint(point.statistics, gls, point.selection))
    bread = invert(objective.sum_matrices([x.information() for x in points]), solution.tangent)
    step = bread.matrix @ objective.sum_vectors([x.gradient() for x in points])
    left = [
        point.residuals + point.whitened_jacobian @ step[places.index]
        for point, places in zip(points, objective.places, strict=True)
    ]
    return np.array([point.loss.n * r @ r for point, r in zip(points, left, strict=True)])


def latent_test(solution: Solution) -> ChiSquare:
    """Return the ML statistic of the latent responses, for the robust indices of Savalei (2021).

    It is the ML discrepancy between the polychoric and the fitted correlations. Its expectation
    under a true model is `tr(Wc P Γ P')`, with `Wc` the ML weights and `P` the map from the
    correlations' errors to the residuals. As in lavaan, thresholds and means are left out.
    """
    statistic, trace, n_pairs, parts = 0.0, 0.0, 0, []
    model, table = solution.model, solution.model.table
    for group, point in zip(
        model.sample.groups, squares_points(solution.point.losses), strict=True
    ):
        arrangement, squares = point.statistics.arrangement, point.loss
        implied = augmented(arrangement.matrix(point.statistics.values, diagonal=1.0)[1:, 1:])
        normal, pairs = Normal(1, group.cov).at(implied), arrangement.pairs
        statistic += 2 * group.n * float(normal.value)
        entries = free_moments(
            np.eye(len(implied)), arrangement.row[pairs], arrangement.column[pairs]
        )
        weights, gamma = normal.information(entries), squares.gamma[pairs, pairs]
        jacobian = point.plain_jacobian[pairs]
        pulls = squares.weighted(point.whitened_jacobian)[pairs]
        weighted, spread = squares.n * (weights @ jacobian).T, gamma @ pulls
        trace, n_pairs = trace + float(np.vdot(weights, gamma)), n_pairs + len(gamma)
        parts.append([weighted @ jacobian, weighted @ spread, squares.n * pulls.T @ spread])
    complete, crossed, meat = map(solution.objective.sum_matrices, zip(*parts, strict=True))
    kept = model.cells.column[table.first_rows] > 0
    bread = solution.inverse.matrix * np.outer(kept, kept)
    trace += float(np.vdot(bread @ meat @ bread, complete) - 2 * np.vdot(bread, crossed))
    df = n_pairs - int(kept[solution.independent].sum())
    return ChiSquare(np.float64(statistic if df >= 0 else np.nan), max(df, 0)).mean_adjusted(trace)
