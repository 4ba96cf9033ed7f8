"""Values such as 99 or -1 that probably stand for a missing answer."""

import numpy as np

from mlsem.linalg import Array, Indices

_LONG = [66, 77, 88, 95, 96, 97, 98, 99, 555, 666, 777, 888, 7777, 8888, 99.9, 99.99, 999.9]
_LONG += [10**digits - below for digits in range(3, 10) for below in (1, 2, 3, 4, 5)]
HIGH = frozenset(map(float, [8, 9, *_LONG]))
LOW = frozenset(-float(code) for code in [*range(1, 10), *_LONG])
_CLIFF = 10  # more cases than a thinning tail would leave on the two sides of a hole
_MOST_CODED = 0.1  # a larger share beyond the other items' scale is a longer scale
_FEWEST = 50  # cases, to tell a rating scale from a count


def suspect_codes(column: Array) -> dict[float, int]:
    """Count the customary codes that stand apart at either end of a column's values."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    below = _leading(values, LOW)
    start = below if below < len(values) - 2 else 0
    top = len(values) - _apart(values[start:], counts[start:], HIGH | {7.0})
    bottom = _apart(values[:top][::-1], counts[:top][::-1], LOW)
    if bottom and -2 * values[bottom] < values[top - 1]:
        bottom = below  # beside -9, a -1 is a code even under a scale that starts at 0
    return {float(values[i]): int(counts[i]) for i in [*range(bottom), *range(top, len(values))]}


def codes_beyond_scale(items: Array, ranges: list[tuple[float, float]], j: int) -> dict[float, int]:
    """Count the customary codes of item `j` that lie beyond the rating scale of other items.

    `ranges` has each item's extremes. Two others must have many cases at the scale's end.
    """
    for low, high in sorted(set(ranges) - {ranges[j]}, reverse=True):
        same = [k for k, other in enumerate(ranges) if other == (low, high)]
        if len(same) < 2 or not 0 <= low < high <= 10:
            continue
        values, counts = np.unique(items[~np.isnan(items[:, j]), j], return_counts=True)
        is_beyond = (values < low) | (values > high)
        codes = values[is_beyond].tolist()
        is_scale = np.array_equal(values[~is_beyond], np.arange(low, high + 1))
        are_codes = {*codes} <= LOW | HIGH | {7} and codes not in ([], [high + 1])
        if is_scale and are_codes and counts[is_beyond].sum() < _MOST_CODED * counts.sum():
            at_end = np.count_nonzero(items[:, same] == (high if codes[-1] > high else low), axis=0)
            if np.count_nonzero(at_end > _CLIFF) >= 2:
                return dict(zip(codes, counts[is_beyond].tolist(), strict=True))
    return {}


def _leading(values: Array, customary: frozenset[float]) -> int:
    return next((i for i, value in enumerate(values) if value not in customary), len(values))


def _apart(values: Array, counts: Indices, customary: frozenset[float]) -> int:
    """Return how many of the last distinct values are codes that a hole parts from the rest.

    The hole tells if it is about as wide as the rest, if many cases lie at its edges, or if the
    rest is a rating scale.
    """
    for size in range(min(_leading(values[::-1], customary), len(values) - 2), 0, -1):
        rest, nearest, farthest = values[:-size], values[-size], values[-1]
        hole, span, coded = abs(nearest - rest[-1]), np.ptp(rest), counts[-size:].sum()
        is_contrast = abs(farthest) < 9 and coded > counts.sum() / 5
        is_bipolar = -9 < farthest < 0 and (rest.min() < 0 or rest.max() <= max(-farthest, 3))
        if hole < 2 or is_contrast or is_bipolar:
            continue
        step = np.abs(np.diff(rest)).max()
        is_rating = rest.min() >= 1 and span < 10 and step == 1 and counts.sum() >= _FEWEST
        if (
            hole >= (span if abs(nearest) < 10 else span / 2)
            or (hole > step and counts[-size - 1] + coded > _CLIFF)
            or (is_rating and (hole > 2 or nearest < 0))
        ):
            return size
    return 0
