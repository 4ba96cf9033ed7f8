"""Minimise a batch of objectives: Fisher scoring from afar, then damped Newton steps.

Every decision rests on the Newton decrement `g' H^-1 g` or on the information matrix, so the
path does not depend on the variables' units.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mlsem.linalg import Array, Indices, Mask, Members, diagonal, solve_definite

# Decrements and values are per case.
_SCORING_ABOVE = 0.1
_SCORING_STEPS = 12
_CONVERGED = 1e-14  # the decrement that is left after the last step
_NEARLY = 1e-8
_ROUNDING = 1e-13
_LEAST_DAMPING, _FLAT_DAMPING, _MOST_DAMPING = 1e-6, 1e-3, 1e8
_SHORTENINGS = 16


class Local(Protocol):
    """An objective at a point, in the coordinates of the search."""

    value: Array

    def gradient(self) -> Array:
        """Return the first derivatives."""

    def information(self) -> Array:
        """Return second derivatives that are never indefinite."""

    def hessian(self) -> Array:
        """Return the second derivatives."""


class Landscape(Protocol):
    """An objective over `n` cases, and the way to move on it."""

    n: float

    def at(self, position: Array, members: Members) -> Local:
        """Evaluate at each member's position."""

    def displacement(self, step: Array) -> Array:
        """Turn a step in the coordinates of the search into a change of position."""


@dataclass(frozen=True, eq=False)
class Descent:
    """Where each member of a batch ended, and how."""

    position: Array
    value: Array
    converged: Mask
    iterations: Indices


def minimize(landscape: Landscape, start: Array, most_iterations: int, near: bool) -> Descent:
    """Descend from each row of `start`. A member leaves the batch once it has finished."""
    count, n = len(start), landscape.n
    result = Descent(start.copy(), np.empty(count), np.zeros(count, bool), np.zeros(count, np.intp))
    members, position = np.arange(count), start
    damping, previous = np.zeros(count), np.zeros(count)
    local = landscape.at(position, None)
    scoring = not near
    for iteration in range(1, most_iterations + 1):
        gradient = local.gradient()
        step, damping = _step(local, gradient, damping, scoring)
        decrement = (gradient * step).sum(-1) / n
        # At worst the decrement goes on shrinking by the ratio of the last two.
        arrived = (decrement**2 <= _CONVERGED * previous) & (decrement < _NEARLY)
        arrived |= decrement < _CONVERGED
        position, local, length = _search(
            landscape, members, position, local, landscape.displacement(step), decrement
        )
        finished = arrived | (length == 0)
        if iteration == most_iterations or finished.any():
            # Heavy damping at a stationary point means a saddle. Scoring cannot see one.
            settled = (decrement < _NEARLY) & (damping <= _FLAT_DAMPING)
            finished &= ~settled | (not scoring)
            result.position[members], result.value[members] = position, local.value
            result.converged[members] = finished & settled
            result.iterations[members] = iteration
            if finished.all():
                break
            if finished.any():
                going = ~finished
                members, position, length = members[going], position[going], length[going]
                damping, decrement = damping[going], decrement[going]
                local = landscape.at(position, members)
        if length.min() < 0.1 or damping.any():
            eased = np.where(damping > _LEAST_DAMPING, damping / 10, 0)
            damping = np.where(length < 0.1, np.maximum(10 * damping, _FLAT_DAMPING), eased)
        scoring &= iteration < _SCORING_STEPS and bool(decrement.min() > _SCORING_ABOVE)
        previous = decrement
    return result


def _step(local: Local, gradient: Array, damping: Array, scoring: bool) -> tuple[Array, Array]:
    """Solve `(H + damping · metric) step = g`, raising the damping until that is definite."""
    curvature = local.information() if scoring else local.hessian()
    step = np.full(gradient.shape, np.nan) if damping.any() else solve_definite(curvature, gradient)
    failed = np.isnan(step.sum(-1))
    if not failed.any():
        return step, damping
    metric = curvature.copy() if scoring else local.information()
    scales = diagonal(metric)
    along = np.arange(gradient.shape[-1])
    metric[:, along, along] = np.where(scales > 0, 1.01 * scales, 1)
    damping = damping.copy()
    while (trying := (failed & (damping < _MOST_DAMPING)).nonzero()[0]).size:
        damped = curvature[trying] + damping[trying, None, None] * metric[trying]
        step[trying] = solve_definite(damped, gradient[trying])
        failed = np.isnan(step.sum(-1))
        damping[failed] = np.maximum(10 * damping[failed], _LEAST_DAMPING)
    return step, damping


def _search(
    landscape: Landscape,
    members: Indices,
    position: Array,
    local: Local,
    change: Array,
    decrement: Array,
) -> tuple[Array, Local, Array]:
    """Shorten each step until it goes downhill; its length is zero if it never does."""
    length, moved = np.ones(len(members)), position - change
    highest = local.value + landscape.n * (_ROUNDING - 1e-4 * decrement)
    trial = landscape.at(moved, members)
    for attempt in range(_SHORTENINGS + 1):
        uphill = ~(trial.value <= highest) & (length > 0)
        if not uphill.any():
            break
        hopeless = ~(decrement > _CONVERGED) | (attempt == _SHORTENINGS)
        length[uphill] *= np.where(hopeless, 0, 0.35)[uphill]
        moved = np.where(length[:, None] > 0, position - length[:, None] * change, position)
        highest = local.value - landscape.n * 1e-4 * length * decrement
        highest = np.where(uphill, highest, np.inf)
        trial = landscape.at(moved, members)
    return moved, trial, length
