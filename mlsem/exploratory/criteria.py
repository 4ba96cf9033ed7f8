"""What rotation minimises: each criterion's value and gradient, for a batch of loadings.

They are analytic functions, with no absolute value, so they can be differentiated by complex steps.
"""

from collections.abc import Callable

import numpy as np

from mlsem.linalg import Array

Criterion = Callable[[Array], tuple[Array, Array]]


def _total(cells: Array) -> Array:
    return cells.sum((-2, -1))


def orthomax(gamma: float) -> Criterion:
    """Return `-1/4 Σ λ² (λ² - γ · its column's mean)`: quartimax at 0 and varimax at 1."""

    def criterion(loadings: Array) -> tuple[Array, Array]:
        squares = loadings * loadings
        excess = gamma * squares.mean(-2, keepdims=True) - squares
        return _total(squares * excess) / 4, loadings * excess

    return criterion


def oblimin(gamma: float) -> Criterion:
    """Return direct oblimin (Jennrich and Sampson 1966), which is quartimin at 0."""

    def criterion(loadings: Array) -> tuple[Array, Array]:
        squares = loadings * loadings
        others = squares @ (1 - np.eye(loadings.shape[-1]))
        if gamma:
            others = others - gamma * others.mean(-2, keepdims=True)
        return _total(squares * others) / 4, loadings * others

    return criterion


def geomin(epsilon: float) -> Criterion:
    """Return the sum over items of the geometric mean of `λ² + ε` (Browne 2001)."""

    def criterion(loadings: Array) -> tuple[Array, Array]:
        squares, k = loadings * loadings + epsilon, loadings.shape[-1]
        means = np.exp(np.log(squares) @ np.full((k, 1), 1 / k))
        return _total(means), loadings / squares * (2 / k * means)

    return criterion


def distance(target: Array) -> Criterion:
    """Return the sum of squared gaps to the cells of `target` that are not NaN (Browne 1972)."""
    specified, values = ~np.isnan(target), np.nan_to_num(target)

    def criterion(loadings: Array) -> tuple[Array, Array]:
        gaps = (loadings - values) * specified
        return _total(gaps * gaps), 2 * gaps

    return criterion


def principal(loadings: Array) -> tuple[Array, Array]:
    """Rank the factors by their sums of squares. The minimum has orthogonal columns."""
    pulls = loadings * np.arange(loadings.shape[-1])
    return _total(loadings * pulls), 2 * pulls
