"""Tests that are particular to least squares."""

from collections.abc import Sequence

import numpy as np

from mlsem.discrepancy.least_squares import least_squares
from mlsem.discrepancy.normal import Normal
from mlsem.estimation.identification import invert
from mlsem.estimation.solution import Solution
from mlsem.estimation.squares import SquaresPoint
from mlsem.estimators import ESTIMATORS
from mlsem.inference.chi_square import ChiSquare
from mlsem.linalg import Array, augmented
from mlsem.structure.directions import free_moments


def residual_based_statistics(solution: Solution, covs: Sequence[Array]) -> Array:
    """Return each group's share of Browne's (1984) normal-theory test of the residuals.

    It is what one step of GLS, weighted by `covs`, would leave. It is χ² for any estimator.
    """
    model, objective, terms = solution.model, solution.objective, []
    for term, cov, label in zip(solution.point.terms, covs, model.sample.labels, strict=True):
        statistics, n = term.discrepancy.statistics, term.discrepancy.n
        gls = least_squares(n, statistics, cov, ESTIMATORS["gls"], label)
        terms.append(SquaresPoint(term.statistics, gls, term.selection))
    bread = invert(objective.sum_matrices([term.information() for term in terms]), solution.tangent)
    step = bread.matrix @ objective.sum_vectors([term.gradient() for term in terms])
    left = [
        t.residuals + t.whitened_jacobian @ step[b.index]
        for t, b in zip(terms, objective.blocks, strict=True)
    ]
    return np.array([term.discrepancy.n * r @ r for term, r in zip(terms, left, strict=True)])


def latent_test(solution: Solution) -> ChiSquare:
    """Return the ML statistic of the latent responses, for the robust indices of Savalei (2021).

    It is the ML discrepancy between the polychoric and the fitted correlations. Its expectation
    under a true model is `tr(Wc P Γ P')`, with `Wc` the ML weights and `P` the map from the
    correlations' errors to the residuals. As in lavaan, thresholds and means are left out.
    """
    statistic, trace, n_pairs, parts = 0.0, 0.0, 0, []
    model, table = solution.model, solution.model.table
    for group, term in zip(model.sample.groups, solution.point.terms, strict=True):
        arrangement, squares = term.statistics.arrangement, term.discrepancy
        implied = augmented(arrangement.matrix(term.statistics.values, diagonal=1.0)[1:, 1:])
        point, pairs = Normal(1, group.cov).at(implied), arrangement.pairs
        statistic += 2 * group.n * float(point.value)
        entries = free_moments(
            np.eye(len(implied)), arrangement.row[pairs], arrangement.column[pairs]
        )
        weights, gamma = point.information(entries), squares.gamma[pairs, pairs]
        jacobian = term.plain_jacobian[pairs]
        pulls = squares.weighted(term.whitened_jacobian)[pairs]
        weighted, spread = squares.n * (weights @ jacobian).T, gamma @ pulls
        trace, n_pairs = trace + float(np.vdot(weights, gamma)), n_pairs + len(gamma)
        parts.append([weighted @ jacobian, weighted @ spread, squares.n * pulls.T @ spread])
    complete, crossed, meat = map(solution.objective.sum_matrices, zip(*parts, strict=True))
    kept = model.layout.cells.column[table.first_rows % table.rows_per_group] > 0
    bread = solution.inverse.matrix * np.outer(kept, kept)
    trace += float(np.vdot(bread @ meat @ bread, complete) - 2 * np.vdot(bread, crossed))
    df = n_pairs - int(kept[solution.independent].sum())
    return ChiSquare(np.float64(statistic if df >= 0 else np.nan), max(df, 0)).mean_adjusted(trace)
