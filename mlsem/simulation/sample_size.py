"""The power of χ² tests, and the sample size that reaches a given power."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlsem.linalg import Array

LARGEST_N = 10**12


def chi_square_power(noncentrality: Any, df: int, alpha: float, null: Any = 0.0) -> Any:
    """Return the power against a `null` noncentrality, in the tail where the true one lies."""
    upper = noncentrality >= null
    below = special.chndtr(
        special.chndtrix(np.where(upper, 1 - alpha, alpha), df, null), df, noncentrality
    )
    return np.where(upper, 1 - below, below)


def least_size(power_at: Callable[[int], float], power: float, least: int) -> float:
    """Return the smallest n that has this power; infinity if none has."""
    low, high = least - 1, least
    while not power_at(high) >= power:
        low, high = high, 2 * high
        if high > LARGEST_N:
            return np.inf
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if power_at(middle) >= power else (middle, high)
    return high


class NeededSize(NamedTuple):
    """A sample size, its Monte Carlo error, and whether no two simulated sizes enclose it."""

    n: float
    n_mcse: float
    extrapolated: bool


def needed_size(
    sizes: Array, powers: Array, errors: Array, df: int, alpha: float, goal: float
) -> NeededSize:
    """Read off the n that reaches a power, from the powers that were simulated at rising sizes.

    Each power is turned into the noncentrality that would give it, which is nearly linear in n.
    """

    def noncentrality(power: Any) -> Any:
        found = special.chndtrinc(
            special.chdtri(df, alpha), df, 1 - np.clip(power, alpha, 1 - 1e-9)
        )
        return np.where(power > alpha, found, 0)

    levels, wanted = noncentrality(powers), noncentrality(goal)
    level_errors = (levels - noncentrality(powers - errors / 100)) * 100
    high = int((powers >= goal).argmax())
    if high and powers[high - 1] < goal <= powers[high] < 1:
        low = high - 1
        slope = (sizes[high] - sizes[low]) / (levels[high] - levels[low])
        along = (wanted - levels[low]) / (levels[high] - levels[low])
        error = slope * np.hypot((1 - along) * level_errors[low], along * level_errors[high])
        return NeededSize(np.ceil(sizes[low] + slope * (wanted - levels[low])), error, False)
    reached = powers[high] >= goal
    nearest = max(high - 1, 0) if reached else -1
    # A test of a true hypothesis can reject somewhat more often than it should.
    if not 2 * alpha + 2 * errors[nearest] < powers[nearest] < 1:
        return NeededSize(np.nan, np.nan, True)
    size = min(sizes[nearest] * wanted / levels[nearest], sizes[high] if reached else np.inf)
    return NeededSize(np.ceil(size), size * level_errors[nearest] / levels[nearest], True)
