"""Minimise under constraints.

Linear equalities are eliminated. Other restrictions `c(θ)` enter by the method of multipliers
(Hestenes 1969, Powell 1969; Rockafellar 1973 for inequalities), so one optimiser serves all.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlsem.estimation.newton import Descent, minimize
from mlsem.estimation.objective import Objective, Point
from mlsem.estimation.restrictions import Restrictions
from mlsem.linalg import Array, Mask, Members, select
from mlsem.spec.elimination import Elimination, eliminate

_ROUNDS = 24
_FIRST_STIFFNESS, _MOST_STIFFNESS = 30.0, 1e6  # beside the objective's own curvature
_SATISFIED = 1e-9  # in the restriction's natural unit


@dataclass(frozen=True, eq=False)
class Search:
    """The objective over the parameters that linear equalities leave free."""

    objective: Objective
    elimination: Elimination
    n: float
    anchor: Array

    def at(self, position: Array, members: Members) -> "_Reduced":
        """Evaluate at working coordinates."""
        return _Reduced(self.point(position, members), self.elimination)

    def point(self, position: Array, members: Members) -> Point:
        """Evaluate the objective itself. Each member's coordinates equal θ at its `anchor`."""
        return self.objective.at(position, members, select(self.anchor, members, 1))

    def displacement(self, step: Array) -> Array:
        """Turn a step of the independent coordinates into a change of all."""
        return self.elimination.push(step)


class _Reduced:
    def __init__(self, point: "Point | _PenalizedPoint", elimination: Elimination) -> None:
        self._point, self._elimination, self.value = point, elimination, point.value

    def gradient(self) -> Array:
        return self._elimination.pull(self._point.gradient())

    def information(self) -> Array:
        return self._elimination.pull_form(self._point.information())

    def hessian(self) -> Array:
        return self._elimination.pull_form(self._point.hessian())


@dataclass(frozen=True, eq=False)
class _Penalized(Search):
    restrictions: Restrictions
    units: Array
    multipliers: Array
    stiffness: Array

    def at(self, position: Array, members: Members) -> _Reduced:
        return _Reduced(_PenalizedPoint(self, position, members), self.elimination)


class _PenalizedPoint:
    """The objective plus `(force² - multiplier²) / 2ρ`, where `force = multiplier - ρ c`."""

    def __init__(self, search: _Penalized, position: Array, members: Members) -> None:
        self._search, self._position, self._members = search, position, members
        self._point = search.point(position, members)
        multipliers = select(search.multipliers, members, 1)
        stiffness = select(search.stiffness, members, 1)
        self.margins, self._jacobian = search.restrictions.at(position, members)
        force = multipliers - stiffness * self.margins
        self.binding = search.restrictions.is_equality | ~(force <= 0)
        self.force = np.where(self.binding, force, 0)
        self._stiffness = stiffness * self.binding
        penalty = (self.force**2 - multipliers**2) / (2 * stiffness)
        self.value = self._point.value + penalty.sum(-1)

    def gradient(self) -> Array:
        return self._point.gradient() - (self.force[:, None] @ self._jacobian)[:, 0]

    @cached_property
    def _springs(self) -> Array:
        return self._jacobian.mT @ (self._stiffness[..., None] * self._jacobian)

    def information(self) -> Array:
        return self._point.information() + self._springs

    def hessian(self) -> Array:
        search = self._search
        bend = search.restrictions.curvature(
            self._position, self._members, self.force, search.units
        )
        return self._point.hessian() + self._springs - bend


def descend(
    objective: Objective, start: Array, units: Array, most_iterations: int, near: bool = False
) -> tuple[Descent, Mask]:
    """Minimise from each row of `start`, and mark the restrictions that bind at the end.

    `units` are the parameters' natural sizes.
    """
    model, constraints = objective.model, objective.model.table.constraints
    elimination = constraints.elimination
    if elimination.shear is not None:
        elimination = eliminate(constraints.coefficients, constraints.constants, units)[0]
        start = elimination.expand(start[:, elimination.independent])
    if not constraints.restricted:
        search = Search(objective, elimination, model.magnitude, start)
        descent = minimize(search, start, most_iterations, near, model.noise)
        descent.position[:] = objective.settled(descent.position, start)
        return descent, np.zeros((len(start), 0), bool)

    restrictions = Restrictions(model)
    position, iterations = start, np.zeros(len(start), np.intp)
    multipliers = np.zeros((len(start), len(restrictions)))
    for round_ in range(_ROUNDS):
        margins, jacobian = restrictions.at(position)
        sizes = np.linalg.norm(jacobian * units, axis=-1)
        sizes = np.where(sizes > 0, sizes, np.maximum(np.abs(margins), 1))
        stiffness = (
            model.magnitude * min(_FIRST_STIFFNESS * 10.0**round_, _MOST_STIFFNESS) / sizes**2
        )
        penalized = _Penalized(
            objective,
            elimination,
            model.magnitude,
            start,
            restrictions,
            units,
            multipliers,
            stiffness,
        )
        descent = minimize(penalized, position, most_iterations, near or round_ > 0, model.noise)
        position, iterations = descent.position, iterations + descent.iterations
        end = _PenalizedPoint(penalized, position, None)
        satisfied = (np.abs(end.margins * end.binding) <= _SATISFIED * sizes).all(-1)
        multipliers = end.force
        if (satisfied | ~descent.converged).all() and (round_ > 2 or descent.converged.all()):
            break
    position = objective.settled(restrictions.snapped(position, end.binding), start)
    return Descent(position, descent.converged & satisfied, iterations), end.binding
