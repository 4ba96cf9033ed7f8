"""Closing rows of means, sums or SDs, known by their arithmetic rather than by their labels."""

import numpy as np
import pandas as pd

from mlsem.data.columns import coerced
from mlsem.linalg import Array, Mask, quiet_numerics

_MOST, _FEWEST_CASES, _RECENT = 20, 5, 10_000
_CHANCE = 1e-4  # that cases would equal the statistics in so many cells
_NEAR = 0.3  # in SDs, or as a share of a count or a sum
_UNLIKE = 0.01  # that a case would be the first with a label, a blank or an empty row above it


@quiet_numerics()
def summary_rows(data: pd.DataFrame) -> list[int]:
    """Return the lines of the longest closing block that describes the rows above it.

    It must hold counts, sums, means, SDs or variances beyond chance, exactly or nearly, and start
    with one of those, with the minima or maxima, below an empty line, or with a row that is
    labelled or blank as they are and no case is.
    """
    most = min(_MOST, len(data) - _FEWEST_CASES)
    if most < 1:
        return []
    numbers = [np.asarray(x) if x.dtype.kind in "fi" else coerced(x) for _, x in data.items()]
    columns = [x for x in numbers if np.fmin.reduce(x) < np.fmax.reduce(x)]
    forms = _forms(data.tail(_RECENT), [x[-_RECENT:] for x in numbers])
    recent = np.array([x[-_RECENT:] for x in columns], float).T
    powers = np.array([_powers(x[:-most]) for x in columns]).T
    for size in range(most if columns else 0, 0, -1):
        block, cases = recent[-size:], recent[:-size]
        (n, total, squares), powers = powers, powers + np.array([*map(_powers, block[:1].T)]).T
        mean, variance = total / n, (squares - total**2 / n) / (n - 1)
        sd = np.sqrt(variance)
        # Half a unit of each cell's last decimal, of six at most.
        half = 0.501 / 10.0 ** np.sum([block.round(places) != block for places in range(6)], 0)
        moments = np.array([total, mean, sd, sd * np.sqrt(1 - 1 / n), variance])
        equal = np.abs(block - moments[:, None]) <= half + 1e-9 * np.abs(block)
        equal &= (2 * equal.sum(2) > np.isfinite(block).sum(1))[..., None]
        chances = np.ones(equal.shape[:2])  # by statistic and row
        for k, i, j in np.argwhere(equal):
            chances[k, i] *= _chance(block[i, j], half[i, j], cases[:, j], mean[j], sd[j])
        # A statistic equals only the row that it fits best, and each other row counts against.
        chances = np.where(chances == chances.min(1, keepdims=True), chances, 1).min(0)
        near, marks = _nearness(block, cases, n, mean, sd), forms[-size:] & ~forms[:-size].any(0)
        is_marked, is_extreme = marks.any(1), _is_extreme(block[0], half[0], cases)
        each = np.minimum(chances, near)
        penalty = 3 ** np.count_nonzero((each == 1) & ~is_marked)
        each[0] *= _UNLIKE / 2 if is_extreme else 1
        each[is_marked & (each < 1)] *= _UNLIKE
        starts = (
            is_extreme
            or penalty * chances[0] < np.sqrt(_CHANCE)
            or (penalty == 1 and not marks.any() and near[0] < np.sqrt(_CHANCE))
            or (marks[0] & marks[each.argmin()]).any()
            or marks[0, -1]
        )
        if starts and penalty * each.prod() < _CHANCE:
            return data.index[-size:].tolist()
    return []


def _forms(data: pd.DataFrame, numbers: list[Array]) -> Mask:
    """Mark each row's blank cells, its cells of text, and a line left empty above it."""
    is_blank, is_apart = data.isna().to_numpy(), np.diff(data.index, prepend=data.index[0]) > 1
    return np.column_stack([is_blank, np.isnan(numbers).T & ~is_blank, is_apart])


def _nearness(block: Array, cases: Array, n: Array, mean: Array, sd: Array) -> Array:
    """Return the chance that a case is as near as each row to the counts, sums, means or SDs.

    Statistics are only near if they are of one group, or the data were rounded or edited since.
    The chance is the share of cases as near, times exp(-z²/2) for a row z SDs from the means.
    """
    z, chances = _typical((block - mean) / sd), np.ones(len(block))
    could_be_answers = ((block % 1 == 0) | np.isnan(block)).all(1) & ~(z > 10)
    for statistic, unit in [(n, n), (n * mean, n * mean), (mean, sd), (sd, sd)]:
        misses = _typical((block - statistic) / unit)
        for i in np.flatnonzero((misses < _NEAR) & ~could_be_answers):
            as_near = np.count_nonzero(_typical((cases - statistic) / unit) <= misses[i])
            chances[i] = min(chances[i], (as_near + 1) / len(cases) * np.exp(-(z[i] ** 2) / 2))
    return chances


def _typical(misses: Array) -> Array:
    """Return the size that three in four of each row's cells stay within; NaN with no cells."""
    places = (3 * np.isfinite(misses).sum(1, keepdims=True) - 1) // 4
    return np.take_along_axis(np.sort(np.abs(misses)), places, 1)[:, 0]


def _is_extreme(row: Array, half: Array, cases: Array) -> bool:
    """Tell whether a row holds the minima or maxima, and is like no case."""
    filled, extremes = ~np.isnan(row), np.array([np.fmin.reduce(cases), np.fmax.reduce(cases)])
    is_equal = (np.abs(row - extremes) <= half)[:, filled].all(1).any()
    return bool(is_equal and not (cases == row)[:, filled].all(1).any())


def _chance(cell: float, half: float, cases: Array, mean: float, sd: float) -> float:
    """Return the share of cases that round to the cell or, if larger, that of a normal curve."""
    z, is_whole = abs(cell - mean) / sd, cell % 1 == 0
    if not sd > 0 or (is_whole and ((sd < 5 and z < 10) or cell in cases)):
        return 1  # it could be an answer: people do tick the middle of every scale
    share = np.mean(np.abs(cases - cell) <= half)
    width = max(2 * half / sd, 0.5 / len(cases))  # few cases often have a mean that is a score
    return min(1, max(share, width * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))


def _powers(values: Array) -> tuple[int, float, float]:
    """Count, sum and sum the squares of the values that are present."""
    present = values[~np.isnan(values)].astype(float, copy=False)
    return len(present), present.sum(), present @ present
