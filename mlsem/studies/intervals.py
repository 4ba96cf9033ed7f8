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


def bca_shares(estimates: Array, draws: Array, jackknife: Array, shares: Array) -> Array:
    """Move the percentiles to correct for the bias and the skewness of the estimates."""
    counts = np.isfinite(draws).sum(0)
    below = ((draws < estimates).sum(0) + (draws == estimates).sum(0) / 2) / counts
    bias = special.ndtri(np.clip(below, 1 / (counts + 1), counts / (counts + 1)))
    influence = np.nan_to_num(np.nansum(jackknife, 0) / np.isfinite(jackknife).sum(0) - jackknife)
    acceleration = np.nan_to_num((influence**3).sum(0) / (6 * (influence**2).sum(0) ** 1.5))
    shifted = bias + special.ndtri(shares)
    return special.ndtr(bias + shifted / (1 - acceleration * shifted))


def spread(draws: Array) -> Array:
    """Return each column's standard deviation."""
    counts = np.isfinite(draws).sum(0)
    squares = np.nansum((draws - np.nansum(draws, 0) / counts) ** 2, 0)
    return np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
