"""Normal maximum likelihood on complete rows.

`S` and `Σ` are the sample and implied second moments of `z = (1, x)`, and `W = Σ^-1`. The value
is half the likelihood-ratio χ²: `n/2 [log|Σ| + tr(W S) - log|S| - size]` (Jöreskog 1969).
Matrices have the shape `(..., size, size)`, with any batch axes first; derivatives in `k`
directions are `(..., k)` and `(..., k, k)`.
"""

from functools import cached_property

import numpy as np

from mlsem.linalg import (
    Array,
    Members,
    augmented,
    diagonal,
    inverse_and_logdet,
    inverse_root_and_logdet,
    select,
)
from mlsem.structure.directions import Directions

LOG_2PI = float(np.log(2 * np.pi))


class NormalPoint:
    """The discrepancy at one `Σ`, or a batch of them."""

    def __init__(self, n: float, sample: Array, implied: Array, saturated: Array | float) -> None:
        self.n, self.sample = n, sample
        self._invert(implied)
        self.value = n / 2 * (self.logdet + (self.precision * sample).sum((-2, -1)) - saturated)

    def _invert(self, implied: Array) -> None:
        self._root, self.logdet = inverse_root_and_logdet(implied)
        self.precision = self._root.mT @ self._root

    @cached_property
    def _sandwich(self) -> Array:
        """`W S W`, by way of the whitened `S`: a direct product would square the rounding error."""
        root = self._root
        return root.mT @ (root @ self.sample @ root.mT) @ root

    def slope(self) -> Array:
        """Return the derivative in `Σ`, `n/2 (W - W S W)`."""
        return self.n / 2 * (self.precision - self._sandwich)

    def information(self, directions: Directions, other: Directions | None = None) -> Array:
        """Return the expected second derivatives, `n/2 tr(W dΣ_k W dΣ_l)`."""
        weights = directions.project(self.precision * (self.n / 2) ** 0.5)
        return directions.products(weights, weights, other)

    def information_diagonal(self, directions: Directions) -> Array:
        """Return the diagonal of `information`."""
        return self.n / 2 * directions.squares(directions.project(self.precision))

    def hessian(self, directions: Directions) -> Array:
        """Return the second derivatives, `n tr(W dΣ_k (W S W - W/2) dΣ_l)`."""
        right = self.n * (self._sandwich - self.precision / 2)
        return directions.products(directions.project(self.precision), directions.project(right))

    def scores(self, directions: Directions, values: Array) -> Array:
        """Return each centred row's score, `(z' W dΣ_k W z - tr(W dΣ_k)) / 2`, as `(rows, k)`."""
        pulled = (values @ self.precision[1:] + self.precision[0]) * 0.5**0.5
        scores = directions.quadratic_forms(pulled)
        scores -= directions.traces(directions.project(self.precision)) / 2
        return scores


class Normal:
    """The discrepancy from a covariance matrix of `n` centred rows."""

    def __init__(self, n: float, cov: Array) -> None:
        self.n, self.moments = n, augmented(cov)
        precision, self.logdet = inverse_and_logdet(cov)
        self.inflation = float(np.fmax.reduce(diagonal(precision) * diagonal(cov), axis=None))
        self._saturated = np.asarray(self.logdet + self.moments.shape[-1])

    def at(self, implied: Array, members: Members = None) -> NormalPoint:
        """Evaluate at implied moments."""
        moments, saturated = select(self.moments, members, 2), select(self._saturated, members, 0)
        return NormalPoint(self.n, moments, implied, saturated)

    @property
    def saturated_loglik(self) -> Array:
        """The log-likelihood of one row on average, where the value is zero."""
        return -(self.logdet + (self.moments.shape[-1] - 1) * (1 + LOG_2PI)) / 2
