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

    It must hold sums, means, SDs, variances or SEs beyond chance, and start with one of those or
    with a count, a minimum, a median or a maximum.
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
        moments = np.array([total, mean, sd, sd * np.sqrt(1 - 1 / n), variance, sd / np.sqrt(n)])
        equal = np.abs(block - moments[:, None]) <= half + 1e-9 * np.abs(block)
        # A total may have missed the last changes to its column, but is far from any case.
        equal[0] |= (np.abs(block / total - 1) < 0.25) & (np.abs(block - mean) > 10 * sd)
        equal = (equal & (2 * equal.sum(2) > np.isfinite(block).sum(1))[..., None]).any(0)
        # A cell's chance is the share of cases that round to it, or else that of a normal curve.
        chances = np.where(
            equal, 0.8 * half / sd * np.exp(-((block - mean) ** 2) / 2 / variance), 1
        )
        for i, j in np.argwhere(equal):
            share = np.mean(np.abs(cases[j] - block[i, j]) <= half[i, j])
            is_answer = share and block[i, j] % 1 == 0  # people do tick the middle of every scale
            chances[i, j] = 1 if is_answer else min(1, max(share, chances[i, j]))
        if chances.prod() < _CHANCE:
            ranks = np.array([n, *np.array([np.nanpercentile(x, [0, 50, 100]) for x in cases]).T])
            is_rank = (~(np.abs(block[0] - ranks) > half[0])).all(1).any()
            if chances[0].prod() < np.sqrt(_CHANCE) or (
                is_rank and np.isfinite(block[0]).sum() > 1
            ):
                return data.index[-size:].tolist()
    return []


def _powers(values: Array) -> tuple[int, float, float]:
    """Count, sum and sum the squares of the values that are present."""
    present = values[~np.isnan(values)].astype(float, copy=False)
    return len(present), present.sum(), present @ present
