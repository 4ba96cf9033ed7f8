"""The sampling variance of each sample moment, and of its residual.

A residual's error is `e - Δ V s`: the moment's error `e`, less the fitted moment's, which
follows from the score `s` by the bread `V` and the Jacobian `Δ`. So three things are needed:
the variances of `e`, its covariances with `s`, and the covariances of `s`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlsem.estimation.identification import invert
from mlsem.inference.fitted import Fitted
from mlsem.inference.influence import by_sampling_unit, moment_scores
from mlsem.linalg import Array, Indices, augmented, chunks, outer, submatrix
from mlsem.structure.directions import Directions

_EXACT = 1e-9  # a residual with this share of its moment's variance is zero by construction


class _Errors(NamedTuple):
    variances: Array  # of the entries of the moment matrix
    with_scores: Callable[[Indices, Indices], Array]  # covariances of the entries at these places
    scores: Array
    information: Array
    jacobian: Callable[[Indices, Indices], Array]


def residual_variances(fitted: Fitted, group: int, after_fitting: bool) -> Array:
    """Return the variances as a matrix, with those of the means in its first column."""
    model, solution = fitted.model, fitted.solution
    if model.settings.estimator.least_squares:
        find = _from_statistics
    elif model.incomplete:
        find = _from_likelihood
    else:
        find = _from_cases if model.settings.estimator.se.startswith("robust") else _from_normality
    if not after_fitting:
        return find(fitted, group).variances
    errors = [find(fitted, g) for g in range(len(model.terms))]
    objective, own = solution.objective, errors[group]
    bread = invert(objective.sum_matrices([e.information for e in errors]), solution.tangent).matrix
    cov: Array = bread @ objective.sum_matrices([e.scores for e in errors]) @ bread
    block = objective.blocks[group]
    bread, cov = submatrix(bread, block.parameters), submatrix(cov, block.parameters)
    rows, columns = np.tril_indices(len(own.variances))
    after = own.variances.copy()
    for run in chunks(len(rows), len(block.cells)):
        at = rows[run], columns[run]
        jacobian, cross = block.merge(own.jacobian(*at)), block.merge(own.with_scores(*at))
        after[at] += ((jacobian @ cov - 2 * cross @ bread) * jacobian).sum(1)
    after[columns, rows] = after[rows, columns]
    return np.where((after > _EXACT * own.variances) & (own.variances > 0), after, 0)


def _from_normality(fitted: Fitted, group: int) -> _Errors:
    """Use normal theory at the sample moments, less what the fixed covariates alone explain."""
    model, term = fitted.model, fitted.solution.point.terms[group]
    n, sample = model.count(model.sample.groups[group]), augmented(model.covs[group])
    given = np.append(0, model.given)
    explained = sample[:, given] @ np.linalg.solve(submatrix(sample, given), sample[given])
    precision = augmented(term.discrepancy.precision[1:, 1:])
    pull = term.central_directions.transformed(precision)

    def net(of: Callable[[Array], Array]) -> Array:
        return of(sample) - of(explained)

    return _Errors(
        net(lambda s: outer(s.diagonal()) + s**2) / n,
        lambda rows, columns: net(lambda s: pull.transformed(s).entries(rows, columns)),
        n / 2 * net(lambda s: pull.products(x := pull.project(s), x)),
        term.information(),
        term.central_directions.entries,
    )


def _from_cases(fitted: Fitted, group: int) -> _Errors:
    """Use the cases' own fourth moments."""
    model, term = fitted.model, fitted.solution.point.terms[group]
    sample, size = model.sample.groups[group], len(term.implied.moments)
    rows, columns = np.tril_indices(size)
    # The score in the direction Σ (E_ij + E_ji) Σ is the error of the moment at [i, j].
    basis = term.implied.moments @ term.recentring.T
    entries = Directions(basis, rows, columns, np.full(len(rows), 1 / sample.n))
    moments, scores = (moment_scores(model, sample, term, d) for d in (entries, term.directions))
    count, cells = len(rows), len(term.directions)
    variances, products = np.zeros((size, size)), np.zeros((count + cells, cells))
    for values in by_sampling_unit(
        sample, lambda r: np.hstack([moments(r), scores(r)]), count + cells
    ):
        variances[rows, columns] += (values[:, :count] ** 2).sum(0)
        products += values.T @ values[:, count:]
    variances[columns, rows] = variances[rows, columns]
    return _Errors(
        variances,
        lambda i, j: products[i * (i + 1) // 2 + j],
        products[count:],
        term.information(),
        term.central_directions.entries,
    )


def _from_likelihood(fitted: Fitted, group: int) -> _Errors:
    """Use the saturated model's information, which allows for the missing values."""
    saturated, term = fitted.saturated.groups[group], fitted.solution.point.terms[group]
    size = len(term.implied.moments)
    weighted = saturated.information @ (jacobian := saturated.coordinates(term.central_directions))
    cov = saturated.cov
    rows, columns = np.tril_indices(size)
    entries, variances = saturated.directions.entries(rows, columns), np.zeros((size, size))
    spread = entries @ cov
    variances[rows, columns] = variances[columns, rows] = (spread * entries).sum(1)
    cross = spread @ weighted
    return _Errors(
        variances,
        lambda i, j: cross[i * (i + 1) // 2 + j],
        weighted.T @ cov @ weighted,
        jacobian.T @ weighted,
        term.central_directions.entries,
    )


def _from_statistics(fitted: Fitted, group: int) -> _Errors:
    """Use the covariance of the statistics that least squares fits."""
    term = fitted.solution.point.terms[group]
    squares, arrangement = term.discrepancy, term.statistics.arrangement
    places = arrangement.matrix(np.arange(len(arrangement))).astype(np.intp)
    return _Errors(
        arrangement.matrix(squares.gamma.diagonal() / squares.n),
        lambda i, j: term.covariances_with_scores[places[i, j]],
        term.meat(),
        term.information(),
        lambda i, j: term.plain_jacobian[places[i, j]],
    )
