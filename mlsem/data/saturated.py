"""The ML means and covariances of incomplete rows.

They come from the EM algorithm (Dempster, Laird and Rubin 1977), with the squared extrapolation
of Varadhan and Roland (2008).
"""

import numpy as np

from mlsem.data.patterns import Patterns
from mlsem.linalg import Array, diagonal, inverse_and_logdet, outer

_CYCLES = 2000
_TOLERANCE = 1e-8  # in correlation units
_DEGENERATE = 1e10  # the inflation of a variance, as in `checks`
_ROUGH_STEPS = 3


def _step(patterns: Patterns, moments: Array) -> tuple[Array, float]:
    """Return the next moments, and the deviance at these; NaN if they are nearly singular."""
    precision, logdet = inverse_and_logdet(moments)
    if not (diagonal(precision) * diagonal(moments)).max() < _DEGENERATE:
        return moments, np.nan
    completion = patterns.given(precision)
    return completion.moments, completion.deviance(precision, float(logdet))


def _independent(patterns: Patterns) -> Array:
    return np.diag((patterns.rows**2).sum(0) / (patterns.shares @ ~patterns.absent))


def rough_moments(patterns: Patterns) -> Array:
    """Return moments that are positive definite and near the data, where no maximum exists."""
    moments = _independent(patterns)
    for _ in range(_ROUGH_STEPS):
        moments = _step(patterns, moments)[0]
    return moments


def saturated_moments(patterns: Patterns) -> tuple[Array, bool]:
    """Return the second moments of `(1, x)` for centred rows, and whether they are a maximum.

    Two EM steps from `M` have the first and second differences `r` and `v`. The search moves on to
    `M + 2 a r + a² v`, with `a = max(1, ‖r‖ / ‖v‖)`, unless that raises the deviance.
    """
    moments = _independent(patterns)
    units = outer(np.sqrt(moments.diagonal()))
    first, deviance = _step(patterns, moments)
    for _ in range(_CYCLES):
        second, next_deviance = _step(patterns, first)
        if np.isnan(deviance + next_deviance):
            return first, False
        change, acceleration = first - moments, second - 2 * first + moments
        length = max(
            1.0, np.linalg.norm(change / units) / (np.linalg.norm(acceleration / units) + 1e-300)
        )
        # On the way to a singular matrix the steps shrink, but the deviance keeps falling.
        is_level = deviance - next_deviance < _TOLERANCE * patterns.n
        if is_level and np.abs(change / units).max() * min(length, 1e4) < _TOLERANCE:
            return second, True
        moments = moments + 2 * length * change + length**2 * acceleration
        first, deviance = _step(patterns, moments)
        if not deviance <= next_deviance:
            moments = second
            first, deviance = _step(patterns, moments)
    return first, False
