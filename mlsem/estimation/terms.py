"""One group's share of the objective: a discrepancy, joined to the structure by the chain rule."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlsem.discrepancy.fiml import Fiml
from mlsem.discrepancy.normal import Normal, NormalPoint
from mlsem.linalg import Array, Indices, Members, select, submatrix
from mlsem.structure.directions import Directions
from mlsem.structure.implied import Implied, Selection
from mlsem.structure.layout import Layout


@dataclass(frozen=True, eq=False)
class Term:
    """A discrepancy in the moments of variables from which `centre` was subtracted."""

    layout: Layout
    discrepancy: Normal | Fiml
    centre: Array | None

    def at(self, values: Array, selection: Selection, members: Members = None) -> "TermPoint":
        """Evaluate at one group's values, ready to differentiate in the selected cells."""
        centre = None if self.centre is None else select(self.centre, members, 1)
        implied = Implied(self.layout, values, centre)
        return TermPoint(implied, self.discrepancy.at(implied.moments, members), selection)


class TermPoint:
    """A term at given values. Derivatives are in the selected cells."""

    def __init__(self, implied: Implied, discrepancy: NormalPoint, selection: Selection) -> None:
        self.implied, self.discrepancy, self.selection = implied, discrepancy, selection
        self.value = discrepancy.value

    def reselected(self, selection: Selection) -> "TermPoint":
        """Return the same point, to differentiate in other cells."""
        return TermPoint(self.implied, self.discrepancy, selection)

    @cached_property
    def directions(self) -> Directions:
        """The derivatives of the implied moments."""
        return self.implied.directions(self.selection)

    @property
    def recentring(self) -> Array:
        """The matrix that centres `(1, x)` on the implied means."""
        matrix = np.eye(len(self.implied.moments))
        matrix[1:, 0] = -self.implied.moments[1:, 0]
        return matrix

    @property
    def central_directions(self) -> Directions:
        """The derivatives of the means, in the constant's column, and of the covariances."""
        return self.directions.transformed(self.recentring)

    @cached_property
    def _slope(self) -> Array:
        return self.directions.project(self.discrepancy.slope())

    def gradient(self) -> Array:
        """Return the first derivatives."""
        return self.directions.traces(self._slope)

    def information(self) -> Array:
        """Return the expected second derivatives."""
        return self.discrepancy.information(self.directions)

    def hessian(self) -> Array:
        """Return the second derivatives."""
        hessian = self.discrepancy.hessian(self.directions)
        hessian += self.implied.bend(self.selection, self.directions, self._slope)
        return hessian

    def border(self, inside: slice, outside: slice, given: Indices) -> tuple[Array, Array, Array]:
        """Return the second run's information with the first run, its diagonal and its gradient.

        As in lavaan, a change in the moments of the `given` covariates carries no information.
        Nor does it count in the gradient, which with gaps in them is not zero in those moments.
        """
        point, added, free = self.discrepancy, self.directions[outside], self.directions[inside]
        cross, own = point.information(added, free), point.information_diagonal(added)
        basis, gradient = added.basis, added.traces(self._slope)
        moving = np.flatnonzero(basis[given][:, added.u].any(0))
        if len(moving):
            within, held = np.zeros(basis.shape), np.append(0, given)
            within[held] = basis[held]
            both, whole = np.hstack([basis, within]), added[moving]
            part = Directions(both, whole.u + basis.shape[1], whole.v + basis.shape[1], whole.scale)
            cross[moving] -= point.information(part, replace(free, basis=both))
            shared = point.information(part, replace(whole, basis=both)).diagonal()
            left = own[moving] - 2 * shared + point.information_diagonal(part)
            own[moving] = np.where(left > 1e-9 * own[moving], left, np.nan)
            sample, implied = (submatrix(x, held) for x in (point.sample, self.implied.moments))
            margin = NormalPoint(point.n, sample, implied, saturated=0.0)
            own_rows = replace(whole, basis=basis[held])
            gradient[moving] -= own_rows.traces(own_rows.project(margin.slope()))
        return cross, own, gradient

    def jacobian(self, variables: Indices, units: Array) -> Array:
        """Differentiate the means and covariances of these observed variables, in their `units`."""
        rows, columns = np.tril_indices(len(variables) + 1)
        places, scaling = np.append(0, variables + 1), np.diag(np.append(1, 1 / units))
        return self.central_directions.transformed(scaling).entries(places[rows], places[columns])
