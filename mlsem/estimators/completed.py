"""What χ² would have been without missing values, for the corrected CFI, TLI and RMSEA.

The method is that of Zhang and Savalei (2023). The statistic is the complete-data one between
the saturated and the fitted moments. Its expectation under a true model is
`tr(Wc P Γ P')`, with `Wc` the complete-data information, `Γ` the covariance of the saturated
moments and `P` the map from their errors to the residuals.
"""

import numpy as np

from mlsem.estimation.identification import invert
from mlsem.estimation.solution import Solution
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.saturated import Saturated
from mlsem.losses.moments import moment_points
from mlsem.losses.normal import Normal


def completed_test(solution: Solution, df: int, saturated: Saturated) -> ChiSquare:
    """Return the complete-data statistic, with the scaling that gives it the mean of χ²."""
    points, objective = moment_points(solution.point.losses), solution.objective
    model = solution.model
    pairs = zip(model.sample.groups, model.covs, points, strict=True)
    statistic = 2 * sum(Normal(g.n, cov).at(x.implied.moments).value for g, cov, x in pairs)
    trace, parts, weights, size = 0.0, [], [], objective.size
    for group, point in zip(saturated.groups, points, strict=True):
        jacobian = group.coordinates(point.central_directions)
        weighted = group.information @ jacobian
        filled = group.complete_information[:, None] * jacobian
        trace += float(group.cov.diagonal() @ group.complete_information)
        parts.append([jacobian.T @ weighted, jacobian.T @ filled])
        weights.append(np.hstack([weighted, filled]))
    observed, complete = map(objective.sum_matrices, zip(*parts, strict=True))
    places = [np.append(each.index, size + each.index) for each in objective.places]
    meat, crossed = np.vsplit(saturated.covariance(weights, places, 2 * size)[:, :size], 2)
    bread = invert(observed, solution.tangent).matrix
    trace += float(np.vdot(bread @ meat @ bread, complete) - 2 * np.vdot(bread, crossed))
    return ChiSquare(float(statistic), df).mean_adjusted(float(trace))
