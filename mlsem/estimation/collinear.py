"""Working coordinates for the covariances of nearly collinear factors (`structure/collinear`).

A step `dS*` in the covariances of the orthogonal factors is the step `T dS* T'` in those of the
user's factors. So a change of one covariance also moves others, wherever those can follow.
"""

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Array, Indices, Mask
from mlsem.spec.elimination import LinearMap
from mlsem.structure.layout import Cells


def covariance_jacobian(model: Model, unconstrained: Mask) -> LinearMap | None:
    """Return `∂θ / ∂(working coordinates)`: how each covariance moves others; None if none can.

    The others must be free and in no constraint, and those that share a label must move alike.
    """
    table = model.table
    by_parameter: dict[int, Array] = {}
    for layout, blocks in model.rows_by_layout.items():
        if layout.orthogonal is None:
            continue
        sources, moves = _moves(layout.cells, layout.orthogonal.matrix)
        for rows in blocks:
            for k, i in enumerate(table.index[rows[sources]].tolist()):
                by_parameter.setdefault(i, np.zeros(len(table.rows)))[rows] += moves[:, k]
    usable = {}
    for i, move in by_parameter.items():
        step = move[table.first_rows] * unconstrained
        if i >= 0 and np.array_equal(table.fill(np.zeros(len(move)), step), move):
            usable[i] = step
    if not usable:
        return None
    weights = np.array(list(usable.values()))
    targets = np.flatnonzero(weights.any(0))
    return LinearMap(targets, np.array(list(usable)), weights[:, targets])


def _moves(cells: Cells, basis: Array) -> tuple[Indices, Array]:
    """Return the `r` covariances that `T` mixes, and what each adds to the others, `(cells, r)`.

    A column is NaN if the block's rows cannot take the whole of that move.
    """
    mixed = np.count_nonzero(basis, axis=0) > 1
    sources = np.flatnonzero(~cells.is_path & (mixed[cells.row] | mixed[cells.column]))
    left, right = basis[:, cells.row[sources]], basis[:, cells.column[sources]]
    moves = left[cells.row] * right[cells.column] + right[cells.row] * left[cells.column]
    moves *= np.where(cells.is_variance[sources], 0.5, 1)
    moves[cells.is_path] = 0
    # A covariance that has no row is fixed to zero, so the rows must take the whole of a move.
    in_rows = np.where(cells.is_variance, 1, 2) @ np.abs(moves)
    in_rows *= np.where(cells.is_variance[sources], 2, 1)
    whole = np.abs(left[:, None] * right + right[:, None] * left).sum((0, 1))
    complete = np.isclose(in_rows, whole, rtol=1e-12, atol=0)
    moves[sources, np.arange(len(sources))] = 0
    return sources, np.where(complete, moves, np.nan)
