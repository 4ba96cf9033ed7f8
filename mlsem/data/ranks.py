"""Spearman correlations, and each case's influence on them."""

import numpy as np

from mlsem import limits
from mlsem.linalg import Array, Indices


def _ties(column: Array) -> tuple[Indices, Indices]:
    """Return each value's place among the distinct values, and how often each occurs."""
    return np.unique(column, return_inverse=True, return_counts=True)[1:]


def rank_in_place(values: Array) -> None:
    """Replace each column by its mid-ranks, standardized."""
    for column in values.T:
        places, counts = _ties(column)
        column[:] = (counts.cumsum() - counts / 2 - len(column) / 2)[places]
        column /= column.std()


def rank_influence(scores: Array) -> Array:
    """Return each case's influence, `(n, p, p)`, on the correlations of standardized mid-ranks.

    A case adds its own product, and also lifts the rank of every case above it (Hoeffding 1948).
    That holds with ties, and for any joint distribution.
    """
    n, p = scores.shape
    advice = "That is rows times variables squared."
    limits.check_limit(
        n * p * p, limits.RANK_PRODUCTS, "products behind the errors of ranks", advice
    )
    influence = np.empty((n, p, p))
    for i, column in enumerate(scores.T):
        places, counts = _ties(column)
        totals = np.add.reduceat(scores[places.argsort()], counts.cumsum() - counts)
        sd = np.sqrt(np.average((counts.cumsum() - counts / 2 - n / 2) ** 2, weights=counts))
        lifted = (totals / 2 - totals.cumsum(0))[places] / sd
        influence[:, i] = column[:, None] * scores / 2 + lifted
    influence -= influence.mean(0)
    variances = influence.diagonal(0, 1, 2).copy()
    corr = scores.T @ scores / n
    for i in range(p):  # half of each entry so far; the other half is its mirror image
        influence[:, i] -= variances[:, [i]] * corr[i]
    for matrices in np.array_split(influence, 1 + n * p * p // 2**20):
        matrices += matrices.mT.copy()
    return influence
