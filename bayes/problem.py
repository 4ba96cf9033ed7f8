"""A model with its priors: everything that is known before sampling, in NumPy."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes.priors.defaults import Scales, by_class, class_of
from bayes.priors.plan import make_plan, written_priors
from bayes.priors.signs import find_reflections, forward_signs
from mlsem import SemError
from mlsem.engine import (
    Array,
    Indices,
    Likelihood,
    Model,
    inverse_and_logdet,
    solve,
    starting_values,
    suggestion,
)

_TIGHT = 0.3  # a prior SD, in units, below which the prior says more than a first guess
_DECISIVE = np.log(20)  # the prior odds that overrule the usual sign of a factor
_CAUTIONS, _TRIES = 4, 2000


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
        guesses = list(self._guesses())
        constraints, units = self.table.constraints, self.scales.units[self.table.first_rows]
        pinned = constraints.lower != -constraints.upper
        for site in self.sites.each:
            ends = (site.shift + site.slope * end for end in (site.lower, site.upper))
            pinned[site.parameter] |= next(ends) != -next(ends)
        self.reflections = find_reflections(model, pinned, guesses[0], units)
        self._heed_priors(guesses[0])
        self.starts = self._starts(guesses)

    def _guesses(self) -> Iterator[Array]:
        """Yield the core's starting values, which here also know what tight priors say."""
        rows = list(self.table.rows)
        for parameter, prior in written_priors(self.table).items():
            first = self.table.first_rows[parameter]
            tight = (
                prior.family == "normal" and prior.arguments[1] < _TIGHT * self.scales.units[first]
            )
            if tight and rows[first].op != "~~" and rows[first].start is None:
                rows[first] = replace(rows[first], start=prior.arguments[0])
        model = replace(self.model, table=replace(self.table, rows=tuple(rows)))
        return (starting_values(model, caution).free for caution in range(_CAUTIONS))

    def _heed_priors(self, guess: Array) -> None:
        """Turn forward the side of each factor that the priors clearly prefer, if they do."""
        for i, reflection in enumerate(self.reflections):
            pair = np.array([guess, reflection.mirrored(guess)])
            here, there = self.sites.log_densities(self._inside(pair)).sum(1)
            if there > here + _DECISIVE:
                guess = pair[1]
                self.reflections = [
                    replace(x, direction=reflection.mirrored(x.direction)) if j >= i else x
                    for j, x in enumerate(self.reflections)
                ]

    def _inside(self, free: Array) -> Array:
        """Return the sites of θ, moving any that its prior excludes to a near quantile."""
        x, sites = self.transform.inverse(free), self.sites
        shares = np.where(x <= sites.lower, 0.05, np.where(x >= sites.upper, 0.95, 0.5))
        return np.where(sites.inside(x), x, sites.quantiles(shares))

    def start_at(self, free: Array) -> Array | None:
        """Return sites at or near θ, facing forward; None if the density is zero there."""
        x = self._inside(self.forward(free))
        return x if np.isfinite(self.log_likelihood(x)[0]) else None

    def _starts(self, guesses: list[Array]) -> list[Array]:
        """Take the first guess that is possible, and the MLE if there is a proper one."""
        starts = [x for x in map(self.start_at, guesses) if x is not None][:1]
        independent = len(self.table.constraints.elimination.independent)
        if independent <= self.model.n_moments and starts and not self.plan.written:
            solution = solve(self.model)
            if solution.converged and (x := self.start_at(solution.free)) is not None:
                starts.append(x)
        rng = np.random.default_rng(0)
        tries = (
            self.sites.quantiles(rng.uniform(0.1, 0.9, len(self.sites))) for _ in range(_TRIES)
        )
        possible = (x for x in tries if np.isfinite(self.log_likelihood(x)[0]))
        if not starts and (x := next(possible, None)) is None:
            raise SemError(
                "No parameter values were found that meet the priors and constraints and keep the "
                "covariance matrices positive definite. Check the fixed variances and covariances "
                "and the bounds, or give start() values."
            )
        return starts or [x]  # type: ignore[list-item]

    def named_start(self, base: Array, values: Mapping[str, float]) -> Array:
        """Return the sites of a chain that starts at θ = `base`, but for these named values."""
        table, free = self.table, base.copy()
        rows = {table.row_name(i): i for i in table.free_rows} | table.labels
        places = {name.replace(" ", ""): table.index[i] for name, i in rows.items()}
        for name, value in values.items():
            if (place := places.get(str(name).replace(" ", ""), -1)) < 0:
                hint = suggestion(str(name), rows)
                raise SemError(f"initvals names '{name}', which is not a free parameter.{hint}")
            if not isinstance(value, int | float | np.number):
                raise SemError(f"initvals gives '{name}' the value {value!r}, which is no number.")
            free[place] = value
        x = self.transform.inverse(self.forward(free))
        if not (self.sites.inside(x).all() and np.isfinite(self.log_likelihood(x)[0])):
            raise SemError(f"The posterior density is zero at the initvals {dict(values)}.")
        return x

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
