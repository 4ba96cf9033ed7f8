"""Working coordinates, in which a path turns about its predictor's mean.

When a mean is huge beside its SD, a slope and the intercepts downstream of it are nearly
collinear. So a change `d` of a path `j -> i` also moves `i`'s intercept by `-d · mean[j]`, wherever
that intercept can *follow*: if it is free and in no constraint. A factor's fixed intercept can
follow too if all that it affects can, since they can take its change over afterwards.
"""

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Array, Indices, Mask, inverse, submatrix
from mlsem.structure.layout import Cells


def unconstrained(model: Model) -> Mask:
    """Mark the parameters that have no bound and are in no constraint."""
    table, constraints = model.table, model.table.constraints
    loose = np.isinf(constraints.lower) & np.isinf(constraints.upper)
    loose &= ~constraints.coefficients.any(0)
    involved = table.index[[row for _, row in constraints.formulas.rows]]
    loose[involved[involved >= 0]] = False
    return loose


def alone(model: Model) -> Mask:
    """Mark the unconstrained parameters that have one row; index -1 is unmarked."""
    table = model.table
    single = np.bincount(table.index[table.free_rows], minlength=table.n_free) == 1
    return np.append(single & unconstrained(model), False)


class Turning:
    """How one group's intercepts follow its paths. `means` are all its variables' rough means."""

    def __init__(self, model: Model, group: int, means: Array, alone: Mask) -> None:
        self._layout = layout = model.layout
        cells = layout.cells
        self._means = means
        self._index = model.table.index[model.table.span(group)]
        self._intercepts = np.zeros(layout.size, np.intp)  # each variable's row
        self._intercepts[cells.row[cells.is_intercept]] = cells.is_intercept.nonzero()[0]
        self._follows = alone[self._index[self._intercepts]]
        self._follows[0], slopes, lent = False, cells[cells.is_slope], []
        for factor in layout.sources[::-1].tolist():
            is_candidate = factor >= layout.latent.start and not self._follows[factor]
            if is_candidate and self._follows[slopes.row[slopes.column == factor]].all():
                self._follows[factor] = True
                lent.append(factor)
        self._lent = np.array(lent, np.intp)
        pivots = self.pivots(cells) * (self._index >= 0)
        self._paths = pivots.nonzero()[0]
        self._weights = np.zeros((len(self._paths), layout.size))
        self._weights[np.arange(len(self._paths)), cells.row[self._paths]] = -pivots[self._paths]

    def __bool__(self) -> bool:
        return bool(len(self._paths))

    def pivots(self, cells: Cells) -> Array:
        """Return the point about which each cell turns; zero if it does not."""
        return np.where(cells.is_slope & self._follows[cells.row], self._means[cells.column], 0.0)

    def turn(self, values: Array, anchor: Array) -> None:
        """Move the intercepts among the rows' values, as the paths have moved from θ = `anchor`."""
        moved = values[..., self._paths] - anchor[..., self._index[self._paths]]
        values[..., self._intercepts[self._follows]] += (moved @ self._weights)[..., self._follows]

    def shear(self, values: Array) -> tuple[Indices, Indices, Array]:
        """Return the free intercepts, the paths, and how each path moves each intercept in θ."""
        lent, own = self._lent, self._follows.copy()
        own[lent] = False
        paths = self._layout.matrices(values)[0]
        handed = paths[..., own, :][..., lent] @ inverse(np.eye(len(lent)) - submatrix(paths, lent))
        weights = self._weights[:, own] + self._weights[:, lent] @ handed.mT
        return self._index[self._intercepts[own]], self._index[self._paths], weights
