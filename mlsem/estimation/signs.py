"""Reverse the factors that a search has left pointing away from their first indicators."""

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Array


def with_positive_loadings(model: Model, free: Array) -> Array:
    """Return θ with each first loading positive, wherever the model is the same either way.

    Factors that share a loading, in several groups or waves, are reversed together. One with a
    `start()` value among its loadings is left as the search from there has found it.
    """
    from scipy.sparse.csgraph import connected_components

    table, layout, cells = model.table, model.layout, model.layout.cells
    n_groups = len(table.groups)
    # The variables of all groups are numbered one after another.
    factors = (layout.size * np.arange(n_groups)[:, None] + cells.column).ravel()
    loadings = np.flatnonzero(np.tile(layout.is_loading, n_groups) & (table.index >= 0))
    shared = np.zeros((n_groups * layout.size,) * 2, bool)
    shared[factors[loadings], factors[table.first_rows[table.index[loadings]]]] = True
    families = connected_components(shared, directed=False)[1]
    started = families[factors[[i for i in loadings if table.rows[i].start is not None]]]
    loadings = loadings[~np.isin(families[factors[loadings]], started)]
    for row in loadings[np.unique(families[factors[loadings]], return_index=True)[1]]:
        values = model.values(free)
        if values[row] < 0:
            signs = np.where(families == families[factors[row]], -1.0, 1.0).reshape(n_groups, -1)
            mirrored = values * cells.units(signs).ravel()
            if _is_allowed(model, mirrored, values):
                free = mirrored[table.first_rows]
    return free


def _is_allowed(model: Model, mirrored: Array, values: Array) -> bool:
    """Tell whether the fixed values, the labels and the constraints hold as they did."""
    constraints, first = model.table.constraints, model.table.first_rows
    free = mirrored[first]
    return bool(
        np.array_equal(model.values(free), mirrored, equal_nan=True)
        and np.allclose(constraints.coefficients @ free, constraints.coefficients @ values[first])
        and np.allclose(constraints.formulas.values(mirrored), constraints.formulas.values(values))
        and ((constraints.lower <= free) & (free <= constraints.upper)).all()
    )
