"""Sites: the independent random quantities that the priors are on, one for each free parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes.priors.families import Prior, distribution
from mlsem.engine import Array


@dataclass(frozen=True)
class Site:
    """A quantity `x` with its prior, cut to `lower` and `upper`.

    `shift + slope * x ** power` takes the place of its `parameter` in θ, and the steps of
    `Transform` may carry that further. `unit` is the natural size of `x`. A flat prior on the
    standardized parameters has the density `(x (1 - x)) ** volume`.
    """

    parameter: int
    prior: Prior
    lower: float
    upper: float
    unit: float = 1.0
    power: float = 1.0
    slope: float = 1.0
    shift: float = 0.0
    volume: float = 0.0

    @property
    def variable(self) -> str:
        """The name of the PyMC variable that holds it: its family's, and how it is cut."""
        least, greatest = self.prior.support
        if (self.lower, self.upper) == (least, greatest):
            return self.prior.family
        ends = {"below": self.lower, "above": self.upper}
        return "_".join([self.prior.family, "cut", *(k for k in ends if math.isfinite(ends[k]))])


class Sites:
    """All sites, ordered so that those of one PyMC variable are adjacent."""

    def __init__(self, sites: Sequence[Site]) -> None:
        self.each = sorted(sites, key=lambda site: (site.variable, site.parameter))
        self.parameters = np.array([site.parameter for site in self.each], np.intp)
        self.lower, self.upper, self.units, self.powers, self.slopes, self.shifts = np.array(
            [(s.lower, s.upper, s.unit, s.power, s.slope, s.shift) for s in self.each]
        ).T.copy()
        self.variables: dict[str, slice] = {}
        for i, site in enumerate(self.each):
            known = self.variables.get(site.variable)
            self.variables[site.variable] = slice(known.start if known else i, i + 1)
        self._distributions = [
            (span, distribution(self.each[span.start].prior.family, self.arguments(span)))
            for span in self.variables.values()
        ]
        self._below = self._apply("cdf", self.lower)
        self.masses = self._apply("cdf", self.upper) - self._below
        self.spreads = (self.quantiles(0.75) - self.quantiles(0.25)) / 2

    def __len__(self) -> int:
        return len(self.each)

    def arguments(self, span: slice) -> Array:
        """Return the arguments of one variable's priors, a row for each site."""
        return np.array([site.prior.arguments for site in self.each[span]], float)

    def _apply(self, method: str, x: Any) -> Array:
        parts = [getattr(each, method)(x[..., span]) for span, each in self._distributions]
        return np.concatenate(parts, -1)

    def quantiles(self, shares: Array | float) -> Array:
        """Return the priors' quantiles. Uniform random `shares` make draws from them."""
        return self._apply("ppf", self._below + shares * self.masses)

    def inside(self, x: Array) -> Any:
        """Mark the values that their priors allow."""
        return (x > self.lower) & (x < self.upper)

    def log_densities(self, x: Array) -> Array:
        """Return each site's log prior density."""
        return np.where(self.inside(x), self._apply("logpdf", x) - np.log(self.masses), -np.inf)

    def log_preferences(self, x: Array) -> Array:
        """Return each site's log prior density, less that of a flat prior on θ's own scale.

        For a variance that scale is the SD, and for a covariance the correlation.
        """
        volumes = np.array([site.volume for site in self.each])
        is_variance = np.array([site.prior.scale in ("var", "prec") for site in self.each])
        flat = np.where(volumes != 0, volumes * np.log(x * (1 - x)), 0)
        flat += np.where(is_variance, (self.powers / 2 - 1) * np.log(x), 0)
        return self.log_densities(x) - flat
