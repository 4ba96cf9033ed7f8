"""Working coordinates for the covariances of nearly collinear factors (`structure/collinear`).

A step `dS*` in the covariances of the orthogonal factors is the step `T dS* T'` in those of the
user's factors. So a change of one covariance also moves others, wherever those can follow.
"""

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Array, Mask
from mlsem.spec.elimination import LinearMap


def covariance_jacobian(model: Model, basis: Array, unconstrained: Mask) -> LinearMap | None:
    """Return `∂θ / ∂(working coordinates)`: how each covariance moves others; None if none can.

    The others must be free and in no constraint, and those that share a label must move alike.
    """
    table, cells = model.table, model.layout.cells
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
    by_parameter: dict[int, Array] = {}
    for g in range(len(table.groups)):
        for k, i in enumerate(table.index[table.span(g)][sources].tolist()):
            move = by_parameter.setdefault(i, np.zeros(len(table.rows)))
            move[table.span(g)] += moves[:, k] if complete[k] else np.nan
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
