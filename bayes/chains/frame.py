"""Linear coordinates in which a density is round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlsem.engine import Array

LogDensity = Callable[[Array], tuple[Any, Array]]  # gives the value and the gradient


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates `z` in which a density is nearly a standard normal: `u = centre + root @ z`."""

    centre: Array
    root: Array

    @classmethod
    def of_draws(cls, draws: Array) -> "Frame":
        """Match the mean and covariance of these rows."""
        sd = draws.std(0)
        correlations = np.atleast_2d(np.corrcoef(draws.T)) + 1e-12 * np.eye(len(sd))
        return cls(draws.mean(0), sd[:, None] * np.linalg.cholesky(correlations))

    def place(self, z: Array) -> Array:
        """Return `u` for each `z`."""
        return self.centre + z @ self.root.T

    def locate(self, u: Array) -> Array:
        """Return `z` for each `u`."""
        return np.asarray(np.linalg.solve(self.root, (u - self.centre).T).T, float)

    def log_normal(self, u: Array) -> Array:
        """Return the log density of each `u` if `z` is standard normal."""
        squares = self.locate(u) ** 2 + np.log(2 * np.pi)
        return -squares.sum(-1) / 2 - np.linalg.slogdet(self.root)[1]

    def view(self, density: LogDensity) -> LogDensity:
        """Return the density and its gradient as a function of `z`."""
        centre, root = self.centre, self.root

        def at(z: Array) -> tuple[float, Array]:
            value, gradient = density(centre + root @ z)
            return float(value), gradient @ root

        return at
