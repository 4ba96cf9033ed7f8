"""Find the optimum: from the best guess, and from other starts if that leaves doubt."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlsem.data.checks import dependent_variables
from mlsem.errors import SemError, listing
from mlsem.estimation.constrained import descend
from mlsem.estimation.model import Model
from mlsem.estimation.newton import Descent
from mlsem.estimation.objective import Objective
from mlsem.estimation.rescaling import start_from_free_markers
from mlsem.estimation.solution import Solution
from mlsem.estimation.starts import Start, starting_values
from mlsem.linalg import Mask

_ITERATIONS = 60
_LAST_ITERATIONS = 400
_CAUTIONS = 5
_RANDOM_STARTS = 16  # for up to 100 parameters, and fewer for more
_VAGUE = 0.3  # a loading's standard error, in its natural unit
_BETTER = 1e-9  # per case
_GROSS_MISFIT = 0.04  # the square of an RMSEA


def solve(model: Model) -> Solution:
    """Return the best solution found, converged or not."""
    _check_counts(model)
    if model.incomplete:  # the fit to the saturated moments is cheap, and lies close by
        nearby = solve(model.completed())
        if nearby.converged and (best := solve_from(model, as_start(nearby))).converged:
            return best
    start, best = _first_attempt(model)
    if best.converged and not _doubtful(best):
        return best
    attempts = [best]
    for other in _other_starts(model, start):
        if not _has_imaginary_factor(attempt := solve_from(model, other)):
            attempts.append(attempt)
    lowest = _lowest(attempts)
    if not lowest.stationary:
        longer = solve_from(model, as_start(lowest), _LAST_ITERATIONS)
        attempts.append(replace(longer, iterations=longer.iterations + lowest.iterations))
    return _lowest([attempt for attempt in attempts if attempt.converged] or attempts)


def solve_from(model: Model, start: Start, most_iterations: int = _ITERATIONS) -> Solution:
    """Search once."""
    objective = Objective(model, start.means)
    descent, binding = descend(
        objective, start.free[None], start.units, most_iterations, start.near
    )
    return solution_at(objective, start, descent, binding, 0)


def solution_at(
    objective: Objective, start: Start, descent: Descent, binding: Mask, member: int
) -> Solution:
    """Describe where one member of a descent ended. `objective` is that member's alone."""
    model, free = objective.model, descent.position[member]
    stationary, iterations = bool(descent.converged[member]), int(descent.iterations[member])
    if objective.turnings:  # derivatives at the end must turn about the means there
        objective = Objective(model, [x.means for x in model.implied(model.values(free))])
    return Solution(objective, free, start.units, binding[member], stationary, iterations)


def as_start(solution: Solution) -> Start:
    """Start a further search where this one ended."""
    return Start(solution.free, solution.units, list(solution.objective.means), near=True)


def _check_counts(model: Model) -> None:
    constraints = model.table.constraints
    n_parameters = len(constraints.elimination.independent) - int(constraints.is_equality.sum())
    if n_parameters > model.n_moments:
        raise SemError(
            f"The model is not identified: it has {n_parameters} free parameters, but the data "
            f"have only {model.n_moments} moments. Fix or equate at least "
            f"{n_parameters - model.n_moments}, or add indicators."
        )


def _first_attempt(model: Model) -> tuple[Start, Solution]:
    for caution in range(_CAUTIONS):
        start = starting_values(model, caution)
        solution = solve_from(model, start)
        searched = solution.converged and len(solution.tangent.independent)
        if not (culprits := [] if searched else _singular_variables(model, start)):
            return start, solution
    raise SemError(
        "The model cannot be estimated: its fixed values or start() values leave the implied "
        f"covariance matrix singular or indefinite in {listing(culprits)}. Check the variances "
        "fixed to zero or less, the fixed covariances and any loop of fixed paths."
    )


def _singular_variables(model: Model, start: Start) -> list[str]:
    names = model.sample.names
    for implied in model.implied(model.values(start.free)):
        cov = implied.observed_cov
        if unusable := [
            x for x, v in zip(names, cov.diagonal(), strict=True) if not 0 < v < np.inf
        ]:
            return unusable
        if not model.settings.estimator.least_squares and (
            found := dependent_variables(cov, names, 1e14)
        ):
            return found
    return []


def _doubtful(solution: Solution) -> bool:
    """Tell whether a minimum is of the kinds that often have a lower one elsewhere."""
    model = solution.model
    if not (
        model.layout.has_loop
        or np.isnan(model.fixed[model.table.span(0)][model.layout.is_loading]).any()
    ):
        return False
    df, chisq = model.n_moments - solution.n_parameters, 2 * float(solution.point.value)
    if chisq < _BETTER * model.magnitude:
        return False
    misfit = (chisq - df) * len(model.terms) > _GROSS_MISFIT * df * model.magnitude
    errors = np.sqrt(solution.inverse.matrix.diagonal() * model.magnitude / model.n)
    is_loading = model.layout.is_loading[model.table.first_rows % model.table.rows_per_group]
    vague = (errors / solution.units)[is_loading].max(initial=0) > _VAGUE
    barred = bool(model.settings.effect_coding and len(solution.inverse.flat))  # see `rescaling`
    return misfit or vague or barred or not solution.proper


def _has_imaginary_factor(solution: Solution) -> bool:
    """Tell whether a factor that is related to no other has a negative variance.

    That is one model for data that no factor can explain, and no descent from a real factor leads
    to it, so a search that stumbles on it has not found the optimum that the others missed.
    """
    latent = solution.model.layout.latent
    covs = (term.implied.cov[latent, latent] for term in solution.point.terms)
    return any(((cov.diagonal() < 0) & (np.count_nonzero(cov, axis=0) == 1)).any() for cov in covs)


def _other_starts(model: Model, first: Start) -> Iterator[Start]:
    if rescaled := start_from_free_markers(model, first):
        yield rescaled
    yield starting_values(model, caution=1)
    rng = np.random.default_rng(0)
    for _ in range(min(_RANDOM_STARTS, 1 + 100 * _RANDOM_STARTS // (1 + model.table.n_free))):
        start = starting_values(model, caution=1, rng=rng)
        yield replace(
            start, free=start.free + 0.02 * start.units * rng.normal(size=len(start.free))
        )


def _lowest(attempts: list[Solution]) -> Solution:
    """Choose the lowest, and among equals the earliest, so that factors keep their signs."""
    best = attempts[0]
    for attempt in attempts[1:]:
        if attempt.point.value < best.point.value - _BETTER * best.model.magnitude:
            best = attempt
    return best
