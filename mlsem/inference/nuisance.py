"""The nuisance regressions' part of the likelihood, which no measure of fit counts.

A term `t` of an outcome is regressed on the variables `v` before it (`spec/expansion.py`). That
multiplies the likelihood of the equations as written by `p(t | v) = p(t, v) / p(v)`.
"""

from collections.abc import Iterator

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Indices, submatrix
from mlsem.losses.moments import discrepancy_of


def nuisance_margins(model: Model, group: int) -> Iterator[tuple[int, Indices]]:
    """Yield signs and sets of a group's columns, whose log densities add up to that part."""
    for name, predictors in model.table.block_of(group).roles.nuisance.items():
        columns = model.layout_of(group).positions([*predictors, name]) - 1
        yield 1, columns
        yield -1, columns[:-1]


def nuisance_loglik(model: Model) -> float:
    """Return that part of the log-likelihood at the saturated moments."""
    total = 0.0
    for g, (group, cov) in enumerate(zip(model.sample.groups, model.covs, strict=True)):
        for sign, columns in nuisance_margins(model, g):
            margin = discrepancy_of(group.only(columns), group.n, submatrix(cov, columns))
            total += sign * group.n * float(margin.saturated_loglik)
    return total


def reported_columns(model: Model, group: int) -> Indices:
    """Return a group's columns that have no nuisance regression."""
    roles = model.table.block_of(group).roles
    return np.flatnonzero([name not in roles.nuisance for name in roles.observed])
