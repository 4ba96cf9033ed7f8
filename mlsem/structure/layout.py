"""Where each parameter sits in the matrices of paths `A` and covariances `S`.

Variable 0 is the constant 1, so an intercept is a path and the means need no algebra of their
own. The observed variables follow, then the factors.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mlsem.linalg import Array, Indices, Mask
from mlsem.spec.parameter import Parameter
from mlsem.spec.roles import Roles


@dataclass(frozen=True, eq=False)
class Cells:
    """Places in the matrices: `A[row, column]` where `is_path`, and `S[row, column]` elsewhere."""

    row: Indices
    column: Indices
    is_path: Mask

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Indices | Mask | slice) -> "Cells":
        return Cells(self.row[which], self.column[which], self.is_path[which])

    def __add__(self, other: "Cells") -> "Cells":
        return Cells(
            np.concatenate([self.row, other.row]),
            np.concatenate([self.column, other.column]),
            np.concatenate([self.is_path, other.is_path]),
        )

    @property
    def is_variance(self) -> Mask:
        """Which cells are on the diagonal of `S`."""
        return self.row == self.column

    @property
    def is_intercept(self) -> Mask:
        """Which cells are paths from the constant."""
        return self.column == 0

    def units(self, sd: Array) -> Array:
        """Return each cell's unit, if the variables have these standard deviations."""
        row, column = sd.take(self.row, -1), sd.take(self.column, -1)
        return np.where(self.is_path, row / column, row * column)


class Layout:
    """The variables of one group, and the cell of each of its rows in the parameter table."""

    def __init__(self, roles: Roles, rows: Sequence[Parameter]) -> None:
        self.names = ("1", *roles.observed, *roles.latent)
        self.position = {name: i for i, name in enumerate(self.names) if i}
        self.size = size = len(self.names)
        self.n_observed = len(roles.observed)
        self.observed = slice(1, 1 + self.n_observed)
        self.latent = slice(1 + self.n_observed, size)
        self.covariates = self.positions(roles.covariates)
        self.cells = cells = self.locate((row.lhs, row.op, row.rhs) for row in rows)
        self.is_loading = np.array([row.op == "=~" for row in rows])
        self.markers = np.zeros(size, np.intp)  # each factor's first indicator
        self.markers[self.latent] = [
            self.position[names[0]] if names else 0 for names in roles.indicators.values()
        ]
        paths = cells[cells.is_path]
        self.sources, self.has_loop = _causal_order(paths.row.tolist(), paths.column.tolist())
        self.identity, self.source_identity = np.eye(size), np.eye(len(self.sources))
        in_second = np.where(cells.is_path, 0, size * size)
        self._places = in_second + cells.row * size + cells.column
        self._mirrors = np.where(
            cells.is_path, self._places, in_second + cells.column * size + cells.row
        )

    def positions(self, names: Iterable[str]) -> Indices:
        """Number the variables with these names."""
        return np.array([self.position[name] for name in names], np.intp)

    def locate(self, parameters: Iterable[tuple[str, str, str]]) -> Cells:
        """Find the cell of each `(lhs, op, rhs)`."""
        at = self.position
        found = [
            (at[rhs], at[lhs], 1) if op == "=~" else (at[lhs], at.get(rhs, 0), op != "~~")
            for lhs, op, rhs in parameters
        ]
        row, column, is_path = np.array(found, np.intp).reshape(-1, 3).T.copy()
        return Cells(row, column, is_path.astype(bool))

    def matrices(self, values: Array) -> tuple[Array, Array]:
        """Fill `A` and `S` with the rows' values."""
        batch, size = values.shape[:-1], self.size
        both = np.zeros((*batch, 2 * size * size))
        both.T[self._places] = both.T[self._mirrors] = values.T
        both[..., size * size] = 1
        both = both.reshape(*batch, 2, size, size)
        return both[..., 0, :, :], both[..., 1, :, :]

    def read(self, paths: Array, covariances: Array) -> Array:
        """Take the rows' values from `A` and `S`."""
        cells = self.cells
        at = (..., cells.row, cells.column)
        return np.where(cells.is_path, paths[at], covariances[at])


def _causal_order(targets: list[int], origins: list[int]) -> tuple[Indices, bool]:
    """Order the variables that paths leave, causes first, and say whether a loop prevents that."""
    children: dict[int, list[int]] = {origin: [] for origin in (0, *origins)}
    waiting = dict.fromkeys(children, 0)
    for target, origin in zip(targets, origins, strict=True):
        if target in children:
            children[origin].append(target)
            waiting[target] += 1
    order = [variable for variable, count in waiting.items() if not count]
    for variable in order:
        for child in children[variable]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    looped = [variable for variable, count in waiting.items() if count]
    return np.array(order + looped, np.intp), bool(looped)
