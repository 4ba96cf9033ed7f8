"""A model with its priors: everything that is known before sampling, in NumPy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes.priors.defaults import Scales, by_class, class_of
from bayes.priors.plan import make_plan
from bayes.priors.signs import find_reflections, forward_signs
from bayes.starts import find_starts, first_guesses
from mlsem import SemError
from mlsem.engine import (
    Array,
    Indices,
    Likelihood,
    Mask,
    Model,
    inverse_and_logdet,
    standardize,
    starting_values,
)

_DECISIVE = np.log(20)  # the prior odds that overrule the usual sign of a factor


class Problem:
    """A posterior density over the sites `x`. `starts` are values of `x` at which it is finite."""

    def __init__(self, model: Model, priors: object, prior_only: bool = False) -> None:
        self.model, self.table, self.prior_only = model, model.table, prior_only
        self.likelihood, classes = Likelihood(model), by_class(priors)
        self.means = starting_values(model).means
        self.scales = Scales(model, self.means)
        self.plan = plan = make_plan(model, classes, self.scales)
        self.sites, self.transform = plan.sites, plan.transform
        unused = classes.keys() - plan.classes if isinstance(priors, Mapping) else ()
        self.notes = [
            f"No parameter takes its prior from '{name}' in priors." for name in sorted(unused)
        ]
        self._guard = block_diag(*(block.rows + 1 for block in plan.guarded)).astype(np.intp) - 1
        self._guarded = bool(plan.guarded or plan.bounded)
        guesses, units = first_guesses(model, self.scales), self.scales.units[self.table.first_rows]
        self.reflections = find_reflections(model, self._pinned(), guesses[0], units)
        self._heed_priors(guesses[0])
        self.starts = find_starts(self, guesses)

    def _pinned(self) -> Mask:
        """Mark the parameters whose bounds or priors' limits are not symmetric about zero."""
        constraints = self.table.constraints
        pinned = constraints.lower != -constraints.upper
        for site in self.sites.each:
            ends = (site.shift + site.slope * end for end in (site.lower, site.upper))
            pinned[site.parameter] |= next(ends) != -next(ends)
        return pinned

    def _heed_priors(self, guess: Array) -> None:
        """Turn forward the side of each factor that the priors clearly prefer, if they do."""
        for i, reflection in enumerate(self.reflections):
            pair = np.array([guess, reflection.mirrored(guess)])
            here, there = self.sites.log_densities(self.nearest_sites(pair)).sum(1)
            if there > here + _DECISIVE:
                guess = pair[1]
                self.reflections = [
                    replace(x, direction=reflection.mirrored(x.direction)) if j >= i else x
                    for j, x in enumerate(self.reflections)
                ]

    def nearest_sites(self, free: Array) -> Array:
        """Return the sites of θ, moving any that its prior excludes to a near quantile."""
        x, sites = self.transform.inverse(free), self.sites
        shares = np.where(x <= sites.lower, 0.05, np.where(x >= sites.upper, 0.95, 0.5))
        return np.where(sites.inside(x), x, sites.quantiles(shares))

    def allowed(self, free: Array) -> Any:
        """Tell whether θ, or each of a batch, meets what the sites alone do not ensure."""
        bounded, constraints = self.plan.bounded, self.table.constraints
        allowed: Any = np.True_
        if bounded:
            own = free[..., bounded]
            allowed = (
                (own >= constraints.lower[bounded]) & (own <= constraints.upper[bounded])
            ).all(-1)
        if self._guard.size:
            blocks = np.where(self._guard < 0, 0, self.model.values(free).take(self._guard, -1))
            allowed = allowed & np.isfinite(inverse_and_logdet(blocks)[1])
        return allowed

    def log_likelihood(self, x: Array) -> tuple[float, Array]:
        """Return the log-likelihood and its gradient; minus infinity where θ is not allowed."""
        free, pull = self.transform.at(x)
        if not self._guarded or self.allowed(free):
            if self.prior_only:
                return 0.0, np.zeros(len(x))
            value, gradient = self.likelihood.with_gradient(free)
            if value > -np.inf:
                return value, pull(gradient)
        return -np.inf, np.zeros(len(x))

    def forward(self, free: Array) -> Array:
        """Give each factor whose sign is arbitrary its one sign."""
        return free * forward_signs(self.reflections, free)

    def parameters(self, x: Array) -> Array:
        """Return θ as it is reported, over any batch axes."""
        return self.forward(self.transform.at(x)[0])

    def values(self, free: Array) -> Array:
        """Return every row of the parameter table and then each `:=` parameter, given θ."""
        return standardize.with_defined(self.table, self.model.values(free))

    def prior_draws(self, count: int, rng: np.random.Generator) -> Array:
        """Draw θ from the prior."""
        kept = np.zeros((0, self.table.n_free))
        for _ in range(200):
            free = self.parameters(
                self.sites.quantiles(rng.random((max(count, 500), len(self.sites))))
            )
            kept = np.concatenate([kept, free[np.broadcast_to(self.allowed(free), len(free))]])
            if len(kept) >= count:
                return kept[:count]
        raise SemError(
            "Too few independent draws from these priors have positive definite covariance "
            "matrices. Sample the prior with prior_only=True instead."
        )

    def variables(self) -> dict[str, Indices]:
        """Sort the free parameters into the named variables of the PyMC model and of ArviZ."""
        table = self.table
        kinds = np.array([class_of(table.rows[i], table.spec.latent) for i in table.first_rows])
        return {
            kind.replace("correlation", "covariance"): np.flatnonzero(kinds == kind)
            for kind in dict.fromkeys(kinds.tolist())
        }
