"""Closing rows of means, sums or SDs, known by their arithmetic rather than by their labels."""

import numpy as np
import pandas as pd

from mlsem.data.columns import coerced
from mlsem.linalg import Array, quiet_numerics

_MOST, _FEWEST_CASES = 12, 5
_CHANCE = 1e-4  # that cases would equal the statistics in so many cells


@quiet_numerics()
def summary_rows(data: pd.DataFrame) -> list[int]:
    """Return the lines of the longest closing block that describes the rows above it.

    It must hold sums, means, SDs or variances beyond chance, and start with one of those or
    with a count, a minimum or a maximum.
    """
    most = min(_MOST, len(data) - _FEWEST_CASES)
    numbers = (x if x.dtype.kind in "fi" else coerced(x) for _, x in data.items() if most > 0)
    columns = [x for x in map(np.asarray, numbers) if np.fmin.reduce(x) < np.fmax.reduce(x)]
    powers = np.array([_powers(x[:-most]) for x in columns]).T
    for size in range(most if columns else 0, 0, -1):
        block, cases = np.array([x[-size:] for x in columns]).T, [x[:-size] for x in columns]
        (n, total, squares), powers = powers, powers + np.array([*map(_powers, block[:1].T)]).T
        mean, variance = total / n, (squares - total**2 / n) / (n - 1)
        sd = np.sqrt(variance)
        # Half a unit of each cell's last decimal, of six at most.
        half = 0.501 / 10.0 ** np.sum([block.round(places) != block for places in range(6)], 0)
        moments = np.array([total, mean, sd, sd * np.sqrt(1 - 1 / n), variance])
        equal = np.abs(block - moments[:, None]) <= half + 1e-9 * np.abs(block)
        # A total may have missed the last changes to its column, but is far from any case.
        equal[0] |= (np.abs(block / total - 1) < 0.25) & (np.abs(block - mean) > 10 * sd)
        equal &= (2 * equal.sum(2) > np.isfinite(block).sum(1))[..., None]
        chances = np.ones(equal.shape[:2])  # by statistic and row
        for k, i, j in np.argwhere(equal):
            chances[k, i] *= _chance(block[i, j], half[i, j], cases[j], mean[j], sd[j])
        # A statistic explains only the row that it fits best, and each other row is a doubt.
        chances = np.where(chances == chances.min(1, keepdims=True), chances, 1).min(0)
        doubt = 3 ** np.count_nonzero(chances == 1)
        is_moment = doubt * chances[0] < np.sqrt(_CHANCE)
        if doubt * chances.prod() < _CHANCE and (is_moment or _is_range(block[0], half[0], cases)):
            return data.index[-size:].tolist()
    return []


def _is_range(row: Array, half: Array, columns: list[Array]) -> bool:
    """Tell whether a row holds the counts, minima or maxima, and is like no case."""
    filled, cases = ~np.isnan(row), np.array(columns).T
    ranges = np.array([(~np.isnan(cases)).sum(0), np.nanmin(cases, 0), np.nanmax(cases, 0)])
    is_equal = (np.abs(row - ranges) <= half)[:, filled].all(1).any()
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
