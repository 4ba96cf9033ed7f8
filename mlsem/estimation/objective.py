"""The sum of the groups' terms, as a function of the free parameters θ.

Derivatives are in *working coordinates*: those of θ, except that a path turns about its
predictor's mean wherever its target's intercept is free to follow (see `Selection`).
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Array, Indices, Mask, Members, select
from mlsem.spec.elimination import Shear
from mlsem.structure.implied import Selection
from mlsem.structure.layout import Cells


class Block:
    """One group's free cells, and the parameters that they hold."""

    def __init__(self, model: Model, group: int, means: Array | None) -> None:
        self.span = model.table.span(group)
        index = model.table.index[self.span]
        rows = (index >= 0).nonzero()[0]
        self.rows = rows[index[rows].argsort(kind="stable")]
        self.cells = model.layout.cells[self.rows]
        self.index = index[self.rows]
        changes = self.index[1:] != self.index[:-1]
        self._runs = None if changes.all() else np.append(0, changes.nonzero()[0] + 1)
        self.parameters = self.index if self._runs is None else self.index[self._runs]
        self._means, self._followers = means, np.full(model.layout.size, -1)
        if means is not None:
            follows = self.cells.is_intercept & _unconstrained(model)[self.index]
            self._followers[self.cells.row[follows]] = self.index[follows]
        self.selection = self.select(self.cells)

    def _pivots(self, cells: Cells) -> Array | None:
        if self._means is None:
            return None
        turns = cells.is_slope & (self._followers[cells.row] >= 0)
        return np.where(turns, self._means[cells.column], 0.0)

    def select(self, cells: Cells) -> Selection:
        """Prepare to differentiate in any cells of this group, in working coordinates."""
        return Selection.of(cells, len(self._followers), self._pivots(cells))

    def turns(self) -> Iterable[tuple[int, int, float]]:
        """List `(intercept, path, pivot)` for the parameters that turn."""
        pivots = self._pivots(self.cells)
        if pivots is None:
            return ()
        turning = pivots.nonzero()[0]
        intercepts = self._followers[self.cells.row[turning]]
        return zip(intercepts, self.index[turning], pivots[turning], strict=True)

    def merge(self, array: Array, axis: int = -1) -> Array:
        """Add up the derivatives of cells that hold one parameter."""
        return array if self._runs is None else np.add.reduceat(array, self._runs, axis)


def _unconstrained(model: Model) -> Mask:
    """Mark the parameters that have one row and are in no constraint."""
    table, constraints = model.table, model.table.constraints
    alone = np.bincount(table.index[table.free_rows], minlength=table.n_free) == 1
    alone &= np.isinf(constraints.lower) & np.isinf(constraints.upper)
    alone &= ~constraints.coefficients.any(0)
    for _, row in constraints.formulas.rows:
        alone[table.index[row]] &= table.index[row] < 0
    return alone


class Objective:
    """Half of χ², for one sample or a batch. `means` are each group's variables' rough means."""

    def __init__(self, model: Model, means: Sequence[Array | None]) -> None:
        self.model, self.means = model, means
        self.size = model.table.n_free
        self.blocks = [Block(model, group, centre) for group, centre in enumerate(means)]
        self._turn = None
        if turns := [turn for block in self.blocks for turn in block.turns()]:
            intercepts, paths, pivots = map(np.array, zip(*turns, strict=True))
            targets, i = np.unique(intercepts, return_inverse=True)
            sources, j = np.unique(paths, return_inverse=True)
            weights = np.zeros((len(sources), len(targets)))
            np.subtract.at(weights, (j, i), pivots)
            self._turn = Shear(targets, sources, weights)

    def at(self, free: Array, members: Members = None) -> "Point":
        """Evaluate at θ, for all or some members of the batch."""
        values = self.model.table.fill(select(self.model.fixed, members, 1), free)
        terms = [
            term.at(values[..., block.span], block.selection, members)
            for term, block in zip(self.model.terms, self.blocks, strict=True)
        ]
        return Point(self, values, terms)

    def natural(self, steps: Array) -> Array:
        """Turn changes in working coordinates into changes of θ."""
        return steps if self._turn is None else self._turn.push(steps)

    def working(self, gradients: Array) -> Array:
        """Turn gradients in θ into gradients in working coordinates."""
        return gradients if self._turn is None else self._turn.pull(gradients)

    def sum_vectors(self, parts: Sequence[Array]) -> Array:
        """Add up the groups' derivatives in their cells, along the last axis."""
        if len(parts) == 1:
            return self.blocks[0].merge(parts[0])
        total = np.zeros((*parts[0].shape[:-1], self.size))
        for block, part in zip(self.blocks, parts, strict=True):
            total[..., block.parameters] += block.merge(part)
        return total

    def sum_matrices(self, parts: Sequence[Array]) -> Array:
        """Add up the groups' second derivatives in their cells."""
        merged = [b.merge(b.merge(part), -2) for b, part in zip(self.blocks, parts, strict=True)]
        if len(parts) == 1:
            return merged[0]
        total = np.zeros((*parts[0].shape[:-2], self.size, self.size))
        for block, part in zip(self.blocks, merged, strict=True):
            where: Indices = block.parameters
            total[..., where[:, None], where] += part
        return total


class Point:
    """The objective at one θ, or a batch of them. `values` are those of every row.

    `terms` are all a `TermPoint`, or all a `SquaresPoint`.
    """

    def __init__(self, objective: Objective, values: Array, terms: list[Any]) -> None:
        self.objective, self.values, self.terms = objective, values, terms
        self.value: Array = sum((term.value for term in terms[1:]), terms[0].value)

    def gradient(self) -> Array:
        """Return the first derivatives."""
        return self.objective.sum_vectors([term.gradient() for term in self.terms])

    def information(self) -> Array:
        """Return the expected second derivatives."""
        return self.objective.sum_matrices([term.information() for term in self.terms])

    def hessian(self) -> Array:
        """Return the second derivatives."""
        return self.objective.sum_matrices([term.hessian() for term in self.terms])
