"""The sums of the eigenvalues of `UΓ` and of their squares, on which the scaled tests rest.

With `Z` the sampling units' whitened moments, `S` their scores in θ and `V` the bread, `UΓ` has the
eigenvalues of `Z Z' - S V S'`. So `tr(UΓ) = |Z|² - tr(V M)` for the meat `M = S'S`, and
`tr(UΓUΓ) = |Z'Z|² - 2 tr(V S'Z Z'S) + tr(V M V M)`. The first needs no fourth-moment matrix.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mlsem.data.sample import Subsample
from mlsem.estimators.influence import MomentScores, whitened_directions
from mlsem.inference.fitted import Fitted
from mlsem.inference.influence import by_sampling_unit
from mlsem.linalg import Array, submatrix
from mlsem.losses.least_squares import SquaresPoint, squares_points
from mlsem.losses.moments import moment_points


class _Sums(NamedTuple):
    """`|Z|²`, `|Z'Z|²` and `Z'S`, for one independent part of the sample."""

    squares: float
    gram_squares: float
    cross: Array


def traces_from_cases(fitted: Fitted, scores: MomentScores, squared: bool) -> tuple[float, float]:
    """Return `tr(UΓ)` and, if asked, `tr(UΓUΓ)`, from the cases' pull on the moments."""
    parts = fitted.model.sample.subsamples
    return _traces(fitted, (_case_sums(fitted, part, scores, squared) for part in parts))


def traces_from_statistics(fitted: Fitted) -> tuple[float, float]:
    """Return both traces from `Γ` itself."""
    return _traces(fitted, map(_statistic_sums, squares_points(fitted.solution.point.losses)))


def _traces(fitted: Fitted, parts: Iterable[_Sums]) -> tuple[float, float]:
    bread, objective = fitted.solution.inverse.matrix, fitted.solution.objective
    explained = bread @ fitted.sandwich.meat(on_moments=True)
    trace, square = -explained.trace(), (explained * explained.T).sum()
    for part, sums in zip(fitted.model.sample.subsamples, parts, strict=True):
        places = np.concatenate([objective.places[g].index for g in part.groups])
        trace += sums.squares
        square += sums.gram_squares
        square -= 2 * np.vdot(submatrix(bread, places), sums.cross.T @ sums.cross)
    return float(trace), float(square)


def _statistic_sums(point: SquaresPoint) -> _Sums:
    loss = point.loss
    whitened = loss.whitened(loss.whitened(loss.gamma).T)
    cross = loss.n**0.5 * loss.whitened(point.covariances_with_scores)
    return _Sums(float(whitened.trace()), float(np.vdot(whitened, whitened)), cross)


def _case_sums(fitted: Fitted, part: Subsample, pulls: MomentScores, squared: bool) -> _Sums:
    model, points = fitted.model, moment_points(fitted.solution.point.losses)
    pairs = [(model.sample.groups[g], points[g]) for g in part.groups]
    moments = [pulls(group, x, whitened_directions(model, x)) for group, x in pairs]
    scores = [pulls(group, x, x.directions) for group, x in pairs if squared]
    count, cells = sum(x.width for x in moments), sum(len(x.directions) for _, x in pairs)
    total, cross = 0.0, np.zeros((count if squared else 0, cells))
    kept: list[Array] = []
    n_units = len(part.clusters) or pairs[0][0].n
    tall = n_units > count  # then Z'Z is the smaller of the two products
    gram = np.zeros((count, count) if squared and tall else (0, 0))
    for values in by_sampling_unit(moments + scores, part.clusters):
        whitened = values[:, :count]
        total += float(np.einsum("ij,ij->", whitened, whitened))
        if squared:
            cross += whitened.T @ values[:, count:]
            if tall:
                gram += whitened.T @ whitened
            else:
                kept.append(whitened)
    if kept:
        stacked = np.concatenate(kept)
        gram = stacked @ stacked.T
    return _Sums(total, float(np.vdot(gram, gram)), cross)
