"""A start for models whose markers barely load on their factors.

As a marker's true loading nears zero, the other loadings grow without bound, and a change of
sign lies beyond infinity. With the markers free there is no such barrier, so that model is
fitted first, and each factor is then rescaled to give its marker the value that it must have.
Effect coding has the same barrier where a factor's loadings sum to zero, and the same way round.
"""

from dataclasses import replace

import numpy as np

from mlsem.estimation.constrained import descend
from mlsem.estimation.model import Model
from mlsem.estimation.objective import Objective
from mlsem.estimation.starts import Start, with_means
from mlsem.linalg import Indices
from mlsem.spec.table import relaxed

_ITERATIONS = 100


def marker_rows(model: Model, group: int) -> Indices:
    """Find, among one group's rows, the loadings that alone set their factors' scales."""
    span, layout = model.table.span(group), model.layout
    factors, values = layout.cells.column, model.fixed[span]
    fixed = layout.is_loading & (np.abs(values) > 0)
    n_fixed = np.bincount(factors[fixed], minlength=layout.size)
    n_free = np.bincount(factors[layout.is_loading & np.isnan(values)], minlength=layout.size)
    return (fixed & ((n_fixed == 1) & (n_free > 0))[factors]).nonzero()[0]


def start_from_free_markers(model: Model, start: Start) -> Start | None:
    """Improve a start as described above; None if no loadings set a factor's scale."""
    table, cells = model.table, model.layout.cells
    markers = [marker_rows(model, group) for group in range(len(table.groups))]
    rows = [table.span(g).start + row for g, rows in enumerate(markers) for row in rows]
    is_coded = "loadings" in model.settings.effect_coding
    if not (rows or is_coded):
        return None
    loose = replace(model, table=relaxed(table, rows, "loadings" in model.settings.group_equal))
    first = loose.table.first_rows
    values, units = model.values(start.free), table.fill(np.abs(model.fixed), start.units)
    descent, _ = descend(
        Objective(loose, start.means), values[None, first], units[first], _ITERATIONS
    )
    values = loose.values(descent.position[0])
    for g, rows_of_group in enumerate(markers):
        span, stretch = table.span(g), np.ones(model.layout.size)
        if is_coded:
            factors = cells.column[model.layout.is_loading]
            sums = np.bincount(factors, values[span][model.layout.is_loading])
            stretch[factors] = sums[factors] / np.bincount(factors)[factors]
        stretch[cells.column[rows_of_group]] = (values / model.fixed)[span][rows_of_group]
        change = cells.units(stretch)
        values[span] *= change
        units[span] *= np.abs(change)
    return with_means(model, values[table.first_rows], units[table.first_rows])
