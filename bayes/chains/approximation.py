"""A normal approximation to a posterior, and the coordinates that whiten it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlsem.engine import Array

LogDensity = Callable[[Array], tuple[Any, Array]]  # gives the value and the gradient


@dataclass(frozen=True, eq=False)
class NormalApproximation:
    """The distribution of `u = centre + root @ z`, where `z` is standard normal.

    For `k` parameters, `centre` is (k,) and `root` (k, k). A point is (k,), or (draws, k).
    """

    centre: Array
    root: Array

    @classmethod
    def of_draws(cls, draws: Array) -> "NormalApproximation":
        """Match the mean and covariance of these rows."""
        sd = draws.std(0)
        correlations = np.atleast_2d(np.corrcoef(draws.T)) + 1e-12 * np.eye(len(sd))
        return cls(draws.mean(0), sd[:, None] * np.linalg.cholesky(correlations))

    def unwhiten(self, z: Array) -> Array:
        """Return `u` for each `z`."""
        return self.centre + z @ self.root.T

    def whiten(self, u: Array) -> Array:
        """Return `z` for each `u`."""
        return np.asarray(np.linalg.solve(self.root, (u - self.centre).T).T, float)

    def log_density(self, u: Array) -> Array:
        """Return `-(z'z + k log 2π) / 2 - log |root|` for each `u`."""
        squares = self.whiten(u) ** 2 + np.log(2 * np.pi)
        return -squares.sum(-1) / 2 - np.linalg.slogdet(self.root)[1]

    def whitened(self, density: LogDensity) -> LogDensity:
        """Return the density and its gradient as a function of `z`."""
        centre, root = self.centre, self.root

        def at(z: Array) -> tuple[float, Array]:
            value, gradient = density(centre + root @ z)
            return float(value), gradient @ root

        return at
