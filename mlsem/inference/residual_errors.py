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
from mlsem.inference.influence import Influence, by_sampling_unit, moment_scores
from mlsem.linalg import Array, Indices, augmented, chunks, outer, submatrix
from mlsem.structure.directions import Directions

_EXACT = 1e-9  # a residual with this share of its moment's variance is zero by construction


class _Errors(NamedTuple):
    """One group's moments. Scores are in the cells of all groups of its subsample, in order."""

    variances: Array  # of the entries of the moment matrix
    with_scores: Callable[[Indices, Indices], Array]  # covariances of the entries at these places
    jacobian: Callable[[Indices, Indices], Array]
    meat: Array  # of the whole sample, in θ
    information: Array  # likewise


def residual_variances(fitted: Fitted, group: int, after_fitting: bool) -> Array:
    """Return the variances as a matrix, with those of the means in its first column."""
    model, solution = fitted.model, fitted.solution
    if model.settings.estimator.least_squares:
        find = _from_statistics
    elif model.settings.fiml:
        find = _from_likelihood
    elif model.settings.estimator.se.startswith("robust") or model.settings.cluster:
        find = _from_cases
    else:
        find = _from_normality
    own, blocks = find(fitted, group), solution.objective.blocks
    if not after_fitting:
        return own.variances
    bread = invert(own.information, solution.tangent).matrix
    cells = blocks[group].index
    scored = np.concatenate([blocks[g].index for g in model.sample.subsample_of(group).groups])
    bread, cov = bread[np.ix_(scored, cells)], submatrix(bread @ own.meat @ bread, cells)
    rows, columns = np.tril_indices(len(own.variances))
    after = own.variances.copy()
    for run in chunks(len(rows), len(scored)):
        at = rows[run], columns[run]
        jacobian, cross = own.jacobian(*at), own.with_scores(*at)
        after[at] += ((jacobian @ cov - 2 * cross @ bread) * jacobian).sum(1)
    after[columns, rows] = after[rows, columns]
    return np.where((after > _EXACT * own.variances) & (own.variances > 0), after, 0)


def _from_normality(fitted: Fitted, group: int) -> _Errors:
    """Use normal theory at the sample moments, less what the fixed covariates alone explain."""
    model, solution, given = fitted.model, fitted.solution, np.append(0, fitted.model.given)
    counts = [model.count(each) for each in model.sample.groups]
    pulls = [
        term.central_directions.transformed(augmented(term.discrepancy.precision[1:, 1:]))
        for term in solution.point.terms
    ]

    def net(g: int, of: Callable[[Array], Array]) -> Array:
        sample = augmented(model.covs[g])
        explained = sample[:, given] @ np.linalg.solve(submatrix(sample, given), sample[given])
        return of(sample) - of(explained)

    def meat(g: int) -> Array:
        return counts[g] / 2 * net(g, lambda s: pulls[g].products(x := pulls[g].project(s), x))

    return _Errors(
        net(group, lambda s: outer(s.diagonal()) + s**2) / counts[group],
        lambda i, j: net(group, lambda s: pulls[group].transformed(s).entries(i, j)),
        solution.point.terms[group].central_directions.entries,
        solution.objective.sum_matrices([meat(g) for g in range(len(pulls))]),
        solution.point.information(),
    )


def _from_cases(fitted: Fitted, group: int) -> _Errors:
    """Use the cases' own fourth moments."""
    model, terms, groups = fitted.model, fitted.solution.point.terms, fitted.model.sample.groups
    term, part = terms[group], model.sample.subsample_of(group)
    rows, columns = np.tril_indices(len(term.implied.moments))
    # The score in the direction Σ (E_ij + E_ji) Σ is the error of the moment at [i, j].
    basis = term.implied.moments @ term.recentring.T
    entries = Directions(basis, rows, columns, np.full(len(rows), 1 / groups[group].n))
    moments = moment_scores(model, groups[group], term, entries)
    scores = [moment_scores(model, groups[g], terms[g], terms[g].directions) for g in part.groups]
    variances, cross = _sums(moments, scores, part.clusters)
    return _Errors(
        _symmetric(variances, len(basis)),
        lambda i, j: cross[i * (i + 1) // 2 + j],
        term.central_directions.entries,
        fitted.sandwich.meat(on_moments=True),
        fitted.solution.point.information(),
    )


def _from_likelihood(fitted: Fitted, group: int) -> _Errors:
    """Use the saturated model's information, which allows for the missing values."""
    objective, terms = fitted.solution.objective, fitted.solution.point.terms
    groups, part = fitted.saturated.groups, fitted.model.sample.subsample_of(group)
    jacobians = [g.coordinates(t.central_directions) for g, t in zip(groups, terms, strict=True)]
    weighted = [g.information @ jacobian for g, jacobian in zip(groups, jacobians, strict=True)]
    own, size = groups[group], len(terms[group].implied.moments)
    entries = own.directions.entries(*np.tril_indices(size))
    if own.robust:
        scores = [groups[g].scores.times(jacobians[g]) for g in part.groups]
        variances, cross = _sums(own.scores.times(own.bread @ entries.T), scores, part.clusters)
    else:
        variances, cross = ((entries @ own.bread) * entries).sum(1), entries @ jacobians[group]
    places = [block.index for block in objective.blocks]
    return _Errors(
        _symmetric(variances, size),
        lambda i, j: cross[i * (i + 1) // 2 + j],
        terms[group].central_directions.entries,
        fitted.saturated.covariance(weighted, places, objective.size),
        objective.sum_matrices([j.T @ w for j, w in zip(jacobians, weighted, strict=True)]),
    )


def _sums(moments: Influence, scores: list[Influence], clusters: Indices) -> tuple[Array, Array]:
    """Return the moments' sums of squares, and their sums of products with the scores."""
    count = moments.width
    squares, products = np.zeros(count), np.zeros((count, sum(x.width for x in scores)))
    for values in by_sampling_unit([moments, *scores], clusters):
        squares += (values[:, :count] ** 2).sum(0)
        products += values[:, :count].T @ values[:, count:]
    return squares, products


def _symmetric(triangle: Array, size: int) -> Array:
    matrix, (rows, columns) = np.zeros((size, size)), np.tril_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix


def _from_statistics(fitted: Fitted, group: int) -> _Errors:
    """Use the covariance of the statistics that least squares fits."""
    term = fitted.solution.point.terms[group]
    squares, arrangement = term.discrepancy, term.statistics.arrangement
    places = arrangement.matrix(np.arange(len(arrangement))).astype(np.intp)
    return _Errors(
        arrangement.matrix(squares.gamma.diagonal() / squares.n),
        lambda i, j: term.covariances_with_scores[places[i, j]],
        lambda i, j: term.plain_jacobian[places[i, j]],
        fitted.sandwich.meat(on_moments=True),
        fitted.solution.point.information(),
    )
