"""Tests of clustered data that hold their level with few clusters.

Yuan and Bentler's scaling takes the saturated model's scores at the sample's own moments. A few
clusters lie too close to those, so true models are rejected far too often. Here the scores are
taken at the moments of the model under test, and are projected on the directions that it forbids.
With `z_c` the result for cluster `c`, the statistic is `|Σ z_c|²`, and its distribution follows
from the eigenvalues of the covariance matrix of that sum.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from mlsem.data.sample import Sample
from mlsem.estimation.solution import Solution
from mlsem.estimators.eigenvalues import penalized_block_averages, weighted_tail
from mlsem.inference.fitted import Fitted
from mlsem.inference.influence import by_sampling_unit, likelihood_scores, saturated_directions
from mlsem.inference.nested_models import alignment
from mlsem.linalg import Array, augmented, inverse
from mlsem.losses.moments import MomentPoint, moment_points
from mlsem.structure.directions import Directions, free_moments

_BLOCKS = 4
_RANK = 1e-8  # a singular value this small beside the largest is zero


class ClusterTest(NamedTuple):
    """A score statistic, its eigenvalues (one for each df), and the df of their estimates."""

    statistic: float
    eigenvalues: Array
    cluster_df: int

    @property
    def pvalue(self) -> float:
        """The p-value by pEBA with four blocks; with one eigenvalue, that of the t test."""
        if len(self.eigenvalues) == 1:
            return float(special.fdtrc(1, self.cluster_df, self.statistic / self.eigenvalues[0]))
        return weighted_tail(self.statistic, penalized_block_averages(self.eigenvalues, _BLOCKS))


class _WhitenedMoments:
    """Coordinates for one group's means and covariances, in which their information is `I`."""

    def __init__(self, point: MomentPoint, incomplete: bool) -> None:
        self.point, root = point.discrepancy, np.linalg.cholesky(point.implied.moments)
        rows, columns = (each[1:] for each in np.tril_indices(len(root)))  # all but the constant
        self._whitening = inverse(point.recentring @ root)
        self._sd = np.sqrt(self.point.n * np.where(rows == columns, 0.5, 1))
        directions = free_moments(root, rows, columns)
        self.directions = replace(directions, scale=directions.scale / self._sd)
        self._roots = None
        if incomplete:  # then the information is not diagonal, and may be singular
            values, vectors = np.linalg.eigh(self.point.information(self.directions))
            seen = values > _RANK
            self._roots = vectors[:, seen], np.sqrt(values[seen])

    def of_changes(self, changes: Directions) -> Array:
        """Give changes of the means and covariances as columns of coordinates."""
        entries = changes.transformed(self._whitening).entries(self.directions.u, self.directions.v)
        entries *= self._sd[:, None]
        return entries if self._roots is None else (self._roots[0] * self._roots[1]).T @ entries

    def of_scores(self, scores: Array) -> Array:
        """Turn rows of scores in `directions` into rows of coordinates."""
        return scores if self._roots is None else scores @ self._roots[0] / self._roots[1]

    @property
    def total(self) -> Array:
        """The sum of all rows' scores in `directions`."""
        return -self.directions.traces(self.directions.project(self.point.slope()))


def cluster_test(tested: Fitted, general: Fitted | None = None) -> ClusterTest:
    """Test a model against a `general` one with fewer df, or against the saturated one."""
    sample = tested.model.sample
    moments = [
        _WhitenedMoments(point, group.coverage is not None)
        for group, point in zip(
            sample.groups, moment_points(tested.solution.point.losses), strict=True
        )
    ]
    allowed = _allowed_changes(tested.solution, sample, moments)

    def forbidden(rows: Array) -> Array:
        return rows - rows @ allowed @ allowed.T

    if general is None:
        return _score_test(sample, moments, forbidden, tested.df)
    # The two models' spans are taken at different estimates, so they are only nearly nested.
    wider, df = _allowed_changes(general.solution, sample, moments), tested.df - general.df
    added = linalg.svd(forbidden(wider.T), full_matrices=False)[2][:df]
    return _score_test(sample, moments, lambda rows: rows @ added.T, df)


def _allowed_changes(
    solution: Solution, sample: Sample, moments: Sequence[_WhitenedMoments]
) -> Array:
    """Return orthonormal columns that span a model's changes of all groups' moments in `sample`.

    They are those of its parameters, and of the moments that it takes as given.
    """
    model, objective, free, given = solution.model, solution.objective, [], []
    for (g, variables), own in zip(alignment(sample, model.sample), moments, strict=True):
        order = np.append(0, variables + 1)
        places, point = objective.places[g], moment_points(solution.point.losses)[g]
        rest = saturated_directions(
            model, point.implied.layout, augmented(point.implied.observed_cov), explained=False
        )
        cells, unexplained = (
            own.of_changes(replace(x, basis=x.basis[order]))
            for x in (point.central_directions, rest)
        )
        jacobian = np.zeros((len(cells), objective.size))
        jacobian[:, places.parameters] = places.merge(cells)
        free.append(solution.tangent.reduce_gradient(jacobian))
        given.append(unexplained / own.point.n**0.5)
    units = solution.inverse.sd[solution.tangent.independent]
    return linalg.orth(np.hstack([np.vstack(free) * units, linalg.block_diag(*given)]), _RANK)


def _score_test(
    sample: Sample, moments: Sequence[_WhitenedMoments], project: Callable[[Array], Array], df: int
) -> ClusterTest:
    """Sum the projected scores, and find the eigenvalues of their covariance matrix."""
    totals = [each.of_scores(each.total) for each in moments]
    total = project(np.concatenate(totals))
    runs = map(project, _centred_scores(sample, moments, [len(each) for each in totals]))
    if sample.cluster_df > len(total):  # Z'Z and ZZ' share their eigenvalues: take the smaller
        products = sum((rows.T @ rows for rows in runs), np.zeros((len(total),) * 2))
    else:
        products = (rows := np.vstack(list(runs))) @ rows.T
    eigenvalues = np.append(np.linalg.eigvalsh(products)[::-1], np.zeros(df))[:df].clip(0)
    return ClusterTest(float(total @ total), eigenvalues, sample.cluster_df)


def _centred_scores(
    sample: Sample, moments: Sequence[_WhitenedMoments], widths: Sequence[int]
) -> Iterator[Array]:
    """Yield runs of clusters' scores in all groups' coordinates, less their subsample's mean."""
    starts = np.cumsum([0, *widths])
    for groups, clusters in sample.subsamples:
        k, own = len(clusters), [moments[g] for g in groups]
        scores = [
            likelihood_scores(sample.groups[g], x.point, x.directions)
            for g, x in zip(groups, own, strict=True)
        ]
        means = [x.total / np.sqrt(k * (k - 1)) for x in own]  # scaled as the totals are
        for values in by_sampling_unit(scores, clusters):
            rows = np.zeros((len(values), starts[-1]))
            for g, mean, part in zip(groups, means, np.hsplit(values, len(own)), strict=True):
                rows[:, starts[g] : starts[g + 1]] = moments[g].of_scores(part - mean)
            yield rows
