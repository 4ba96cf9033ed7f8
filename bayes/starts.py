"""Points at which a posterior's density is finite, to search and to sample from."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from bayes.priors.defaults import Scales, covariance_root
from bayes.priors.plan import written_priors
from mlsem import SemError
from mlsem.engine import Array, Model, local_optima, starting_values, suggestion

if TYPE_CHECKING:
    from bayes.problem import Problem

_TIGHT = 0.3  # a prior SD, in units, below which the prior says more than a first guess
_CAUTIONS, _TRIES = 4, 2000
_JITTER = 1e-3  # in standard errors
_MOST_OPTIMA, _FAR_BELOW = 6, 25  # the latter in log-likelihood


def first_guesses(model: Model, scales: Scales) -> list[Array]:
    """Return the core's starting values of θ, which here also know what tight priors say."""
    table, rows = model.table, list(model.table.rows)
    for parameter, prior in written_priors(table).items():
        first = table.first_rows[parameter]
        tight = prior.family == "normal" and prior.arguments[1] < _TIGHT * scales.units[first]
        if tight and rows[first].op != "~~" and rows[first].start is None:
            rows[first] = replace(rows[first], start=prior.arguments[0])
    model = replace(model, table=replace(table, rows=tuple(rows)))
    return [starting_values(model, caution).free for caution in range(_CAUTIONS)]


def likelihood_optima(model: Model) -> list[Array]:
    """Return θ at the likelihood's highest maxima; none if ML cannot fit the model."""
    try:
        found = local_optima(model if model.incomplete else _jittered(model))[:_MOST_OPTIMA]
    except SemError:  # too many parameters, say, which priors may make up for
        return []
    return [x.free for x in found if x.point.value < found[0].point.value + _FAR_BELOW]


def _jittered(model: Model) -> Model:
    """Move the covariances by a trifle: the search takes optima that fit equally well for one."""
    groups, rng = [], np.random.default_rng(0)
    for group in model.sample.groups:
        noise = rng.normal(0, _JITTER / np.sqrt(group.n), group.cov.shape)
        root = covariance_root(group.cov)
        groups.append(replace(group, cov=group.cov + root.T @ (noise + noise.T) @ root))
    return replace(model, sample=replace(model.sample, groups=tuple(groups)))


def find_starts(problem: "Problem", guesses: list[Array]) -> list[Array]:
    """Return the sites of the first guess that is possible, then of each optimum, the best last."""
    sites = problem.sites

    def near(points: list[Array]) -> list[Array]:
        found = (problem.nearest_sites(problem.forward(free)) for free in points)
        return list(islice((x for x in found if _possible(problem, x)), 1))

    if starts := near(guesses):
        return starts + [x for free in reversed(problem.optima) for x in near([free])]
    rng = np.random.default_rng(0)
    for _ in range(_TRIES):
        if _possible(problem, x := sites.quantiles(rng.uniform(0.1, 0.9, len(sites)))):
            return [x]
    raise SemError(
        "No parameter values were found that meet the priors and constraints and keep the "
        "covariance matrices positive definite. Check the fixed variances and covariances "
        "and the bounds, or give start() values."
    )


def named_start(problem: "Problem", base: Array, values: Mapping[str, float]) -> Array:
    """Return the sites of the written parameters `base`, with these named values put in."""
    table, free = problem.written.table, base.copy()
    rows = {table.row_name(i): i for i in table.free_rows} | table.labels
    places = {name.replace(" ", ""): table.index[i] for name, i in rows.items()}
    for name, value in values.items():
        if (place := places.get(str(name).replace(" ", ""), -1)) < 0:
            hint = suggestion(str(name), rows)
            raise SemError(f"initvals names '{name}', which is not a free parameter.{hint}")
        if not isinstance(value, int | float | np.number):
            raise SemError(f"initvals gives '{name}' the value {value!r}, which is no number.")
        free[place] = value
    x = problem.transform.inverse(problem.forward(problem.form.from_written(free)))
    if not (problem.sites.inside(x).all() and _possible(problem, x)):
        raise SemError(f"The posterior density is zero at the initvals {dict(values)}.")
    return x


def _possible(problem: "Problem", x: Array) -> bool:
    return bool(np.isfinite(problem.log_likelihood(x)[0]))
