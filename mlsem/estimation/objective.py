"""The sum of the groups' terms, as a function of the free parameters θ.

Derivatives are in the working coordinates of `centred_paths` and `collinear`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlsem.estimation.admissibility import has_imaginary_factor
from mlsem.estimation.centred_paths import Turning, alone, unconstrained
from mlsem.estimation.collinear import covariance_shear
from mlsem.estimation.model import Model
from mlsem.linalg import Array, Indices, Mask, Members, select
from mlsem.spec.elimination import Shear
from mlsem.structure.implied import Selection
from mlsem.structure.layout import Cells


class Block:
    """One group's free cells, and the parameters that they hold."""

    def __init__(
        self, model: Model, group: int, turning: Turning | None, mixing: Shear | None
    ) -> None:
        self._layout, self.turning = model.layout, turning
        self.span = model.table.span(group)
        index = model.table.index[self.span]
        rows = (index >= 0).nonzero()[0]
        self.rows = rows[index[rows].argsort(kind="stable")]
        self.cells = model.layout.cells[self.rows]
        self.index = index[self.rows]
        changes = self.index[1:] != self.index[:-1]
        self._runs = None if changes.all() else np.append(0, changes.nonzero()[0] + 1)
        self.parameters = self.index if self._runs is None else self.index[self._runs]
        self._mixed = None if mixing is None else np.isin(self.index, mixing.sources).nonzero()[0]
        self.selection = self.select(self.cells)

    def select(self, cells: Cells) -> Selection:
        """Prepare to differentiate in the free cells and any after them, in working coordinates."""
        pivots = None if self.turning is None else self.turning.pivots(cells)
        selection = Selection.of(cells, self._layout.size, pivots)
        if self._mixed is None or self._layout.orthogonal is None:
            return selection
        return selection.mixed(self._mixed, self._layout.orthogonal.matrix)

    def merge(self, array: Array, axis: int = -1) -> Array:
        """Add up the derivatives of cells that hold one parameter."""
        return array if self._runs is None else np.add.reduceat(array, self._runs, axis)


class Objective:
    """Half of χ², for one sample or a batch.

    `means` are each group's variables' rough means, or None for a model without them. If the
    whole list is None, the working coordinates are θ itself.
    """

    def __init__(self, model: Model, means: Sequence[Array | None] | None) -> None:
        self.model, self.size = model, model.table.n_free
        self.means = means or [None] * len(model.table.groups)
        self._mixing = None
        if means and (orthogonal := model.layout.orthogonal):
            self._mixing = covariance_shear(model, orthogonal.matrix, unconstrained(model))
        single = None if self.means[0] is None else alone(model)
        self.blocks = []
        for g, mean in enumerate(self.means):
            turning = None if single is None or mean is None else Turning(model, g, mean, single)
            self.blocks.append(Block(model, g, turning, self._mixing))
        self.turnings = [(block.span, block.turning) for block in self.blocks if block.turning]

    def at(self, free: Array, members: Members = None, anchor: Array | None = None) -> "Point":
        """Evaluate at θ, or at working coordinates that equal θ at the `anchor`."""
        if anchor is not None and self._mixing:
            free = anchor + self._mixing.push(free - anchor)
        values = self.model.table.fill(select(self.model.fixed, members, 1), free)
        if anchor is not None:
            for span, turning in self.turnings:
                turning.turn(values[..., span], anchor)
        terms = [
            term.at(values[..., block.span], block.selection, members)
            for term, block in zip(self.model.terms, self.blocks, strict=True)
        ]
        return Point(self, values, terms)

    def shears(self, free: Array) -> list[Shear]:
        """Return the maps from changes in working coordinates to changes of θ, at these paths."""
        values = self.model.values(free) if self.turnings else free
        shears = [Shear(*turning.shear(values[..., span])) for span, turning in self.turnings]
        return [*shears, self._mixing] if self._mixing else shears

    def settled(self, position: Array, anchor: Array) -> Array:
        """Return the θ of working coordinates that equal it at the `anchor`."""
        free = position.copy()
        for shear in self.shears(position):
            moved = (position - anchor)[..., None, shear.sources]
            free[..., shear.targets] += (moved @ shear.weights)[..., 0, :]
        return free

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

    @property
    def has_imaginary_factor(self) -> Mask:
        """Whether any group has a factor that is imaginary, in the sense of `admissibility`."""
        index = self.objective.model.table.index
        pairs = zip(self.terms, self.objective.blocks, strict=True)
        return np.any([has_imaginary_factor(x.implied, index[y.span] >= 0) for x, y in pairs], 0)

    def gradient(self) -> Array:
        """Return the first derivatives."""
        return self.objective.sum_vectors([term.gradient() for term in self.terms])

    def information(self) -> Array:
        """Return the expected second derivatives."""
        return self.objective.sum_matrices([term.information() for term in self.terms])

    def hessian(self) -> Array:
        """Return the second derivatives."""
        return self.objective.sum_matrices([term.hessian() for term in self.terms])
