"""Bootstrap intervals (Efron and Tibshirani 1993). Draws that are NaN are passed over."""

import numpy as np
from scipy import special

from mlsem.linalg import Array


def percentiles(draws: Array, shares: Array) -> Array:
    """Return, for each column, the `(B + 1) · share`-th smallest draw, interpolated."""
    if not len(draws):
        return shares * np.full(draws.shape[1], np.nan)
    ordered, counts = np.sort(draws, axis=0), np.isfinite(draws).sum(0)
    places = np.clip(np.nan_to_num(shares) * (counts + 1) - 1, 0, np.maximum(counts - 1, 0))
    low, high = (
        np.take_along_axis(ordered, f(places).astype(np.intp), 0) for f in (np.floor, np.ceil)
    )
    return np.where(np.isnan(shares), np.nan, low + (high - low) * (places % 1))


def _share_up_to_zero(draws: Array) -> Array:
    """Return the largest share whose `percentiles` are not above 0, but at least `1 / (B + 1)`."""
    counts, below = np.isfinite(draws).sum(0), (draws <= 0).sum(0)
    low = np.max(draws, 0, where=draws <= 0, initial=-np.inf)
    high = np.min(draws, 0, where=draws > 0, initial=np.inf)
    return np.where(below > 0, below + low / (low - high), 1) / (counts + 1)


def _bias_and_acceleration(estimates: Array, draws: Array, jackknife: Array) -> tuple[Array, Array]:
    """Return `b = Φ⁻¹(share of draws below the estimate)` and `a = Σu³ / (6 (Σu²)^1.5)`.

    `draws` are `(B, k)`, and `u` is the mean of the `(J, k)` jackknife estimates less each of them.
    """
    counts = np.isfinite(draws).sum(0)
    below = ((draws < estimates).sum(0) + (draws == estimates).sum(0) / 2) / counts
    bias = special.ndtri(np.clip(below, 1 / (counts + 1), counts / (counts + 1)))
    influence = np.nan_to_num(np.nansum(jackknife, 0) / np.isfinite(jackknife).sum(0) - jackknife)
    return bias, np.nan_to_num((influence**3).sum(0) / (6 * (influence**2).sum(0) ** 1.5))


def interval_columns(
    estimates: Array, draws: Array, level: float, jackknife: Array | None = None
) -> dict[str, Array]:
    """Return `pvalue ci_lower ci_upper`: percentile intervals, or BCa ones given a `jackknife`.

    BCa moves the share `Φ(z)` to `Φ(b + (b + z) / (1 - a (b + z)))`, for the bias `b` and the
    acceleration `a`. The p-value is 1 less the level at which a limit reaches 0.
    """
    shares = (1 + np.array([[-level], [level]])) / 2
    at_zero = np.array([_share_up_to_zero(draws), 1 - _share_up_to_zero(-draws)])
    if jackknife is not None:
        bias, acceleration = _bias_and_acceleration(estimates, draws, jackknife)
        shifted, moved = bias + special.ndtri(shares), special.ndtri(at_zero) - bias
        shares = special.ndtr(bias + shifted / (1 - acceleration * shifted))
        at_zero = special.ndtr(moved / (1 + acceleration * moved).clip(0) - bias)
    lower, upper = percentiles(draws, shares)
    pvalue = np.minimum(2 * np.minimum(at_zero[0], 1 - at_zero[1]), 1)
    return {"pvalue": pvalue, "ci_lower": lower, "ci_upper": upper}


def spread(draws: Array) -> Array:
    """Return each column's standard deviation."""
    counts = np.isfinite(draws).sum(0)
    squares = np.nansum((draws - np.nansum(draws, 0) / counts) ** 2, 0)
    return np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
