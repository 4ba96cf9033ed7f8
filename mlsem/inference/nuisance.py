"""The nuisance regressions' part of the likelihood, which no measure of fit counts.

A term `t` of an outcome is regressed on the variables `v` before it (`spec/expansion.py`). That
multiplies the likelihood of the equations as written by `p(t | v) = p(t, v) / p(v)`.
"""

from collections.abc import Iterator

import numpy as np

from mlsem.estimation.model import Model
from mlsem.linalg import Indices, submatrix
from mlsem.losses.moments import discrepancy_of


def nuisance_margins(model: Model) -> Iterator[tuple[int, Indices]]:
    """Yield signs and sets of the sample's columns, whose log densities add up to that part."""
    for name, predictors in model.table.spec.roles.nuisance.items():
        columns = model.layout.positions([*predictors, name]) - 1
        yield 1, columns
        yield -1, columns[:-1]


def nuisance_loglik(model: Model) -> float:
    """Return that part of the log-likelihood at the saturated moments."""
    total = 0.0
    for sign, columns in nuisance_margins(model):
        for group, cov in zip(model.sample.groups, model.covs, strict=True):
            margin = discrepancy_of(group.only(columns), group.n, submatrix(cov, columns))
            total += sign * group.n * float(margin.saturated_loglik)
    return total


def written_columns(model: Model) -> Indices:
    """Return the sample's columns that have no nuisance regression."""
    nuisance = model.table.spec.roles.nuisance
    return np.flatnonzero([name not in nuisance for name in model.sample.names])
