"""Parameters in standard deviations, R², and their derivatives.

A covariance is divided by the SDs of the two disturbances, so that it is their correlation.
"""

import re
from collections.abc import Sequence

import numpy as np

from mlsem.arguments import choice
from mlsem.estimation.objective import Objective
from mlsem.inference.fitted import Fitted
from mlsem.inference.uncertainty import Uncertainty
from mlsem.linalg import Array, diagonal
from mlsem.spec.table import ParameterTable
from mlsem.structure.implied import Implied
from mlsem.structure.layout import SCALE, Layout

KINDS = ("all", "lv", "nox")


def checked_kind(kind: str) -> str:
    """Accept a kind of solution under its own name or lavaan's, such as "std.all"."""
    return choice("kind", re.sub(r"(?i)^std[._]", "", str(kind)), KINDS)


def unit_powers(layout: Layout, kind: str) -> Array:
    """Return the power of each variable's variance that is its unit in this kind of solution."""
    powers = np.zeros(layout.size)
    powers[layout.latent if kind == "lv" else slice(1, None)] = 0.5
    if kind == "nox":
        powers[layout.covariates] = 0
    return powers


def _units(implied: Implied, kind: str) -> Array:
    cells, powers = implied.layout.cells, unit_powers(implied.layout, kind)
    total = cells.units(diagonal(implied.cov) ** powers)
    own = cells.units(np.abs(diagonal(implied.disturbances)) ** powers)
    if kind != "lv" and len(implied.layout.ordinal):  # a standardized response needs no scaling
        total = np.where(cells.outside == SCALE, implied.values, total)
    return np.where(cells.is_path | cells.is_variance, total, own)


def standardize(table: ParameterTable, groups: Sequence[Implied], kind: str = "all") -> Array:
    """Return every row's standardized value, then each defined parameter's, over any batch axes."""
    parts = [np.where(x.values == 0, 0, x.values / _units(x, kind)) for x in groups]
    return with_defined(table, np.concatenate(parts, -1))


def with_defined(table: ParameterTable, values: Array) -> Array:
    """Append the defined parameters to the rows' values."""
    return np.concatenate([values, table.defined.values(values)], -1) if table.defined else values


def standardized_jacobian(objective: Objective, groups: Sequence[Implied], kind: str) -> Array:
    """Differentiate `standardize` in θ."""
    table, cells = objective.model.table, objective.model.layout.cells
    jacobian = np.zeros((len(table.rows), table.n_free))
    for block, implied in zip(objective.blocks, groups, strict=True):
        layout, powers = implied.layout, unit_powers(implied.layout, kind)
        changes = np.zeros((len(cells), len(block.cells)))  # of the rows, in the free cells
        changes[block.rows, np.arange(len(block.rows))] = 1
        if layout.derives_variances:
            changes[layout.variance_rows] = implied.derived_jacobian(block.selection)
        # Derivatives of the logarithms of the total and the disturbance SDs.
        total = implied.variance_jacobian(block.selection)
        total *= np.where(powers, powers / diagonal(implied.cov), 0)[:, None]
        own = np.zeros(total.shape)
        own[cells.row[cells.is_variance]] = changes[cells.is_variance]
        own = np.where(own, own * (powers / diagonal(implied.disturbances))[:, None], 0)
        by_total = (cells.is_path | cells.is_variance)[:, None]
        signs = np.where(cells.is_path, -1, 1)[:, None]
        logs = np.where(by_total, total[cells.row], own[cells.row])
        logs += signs * np.where(by_total, total[cells.column], own[cells.column])
        part = changes - implied.values[:, None] * logs
        part[cells.outside == SCALE] *= kind == "lv"
        part[np.abs(part) < 1e-13 * np.abs(implied.values[:, None] * logs)] = 0  # constants
        jacobian[block.span, block.parameters] = block.merge(part / _units(implied, kind)[:, None])
    count = len(table.rows)
    values = standardize(table, groups, kind)[:count]
    return np.concatenate(
        [jacobian, table.defined.linearized(values, np.arange(count), count)[1] @ jacobian]
    )


def usual_columns(fitted: Fitted) -> dict[str, Array]:
    """Return the `std_lv` and `std_all` columns of the estimates."""
    groups = fitted.implied
    return {f"std_{kind}": standardize(fitted.table, groups, kind) for kind in ("lv", "all")}


def raw_errors(fitted: Fitted, uncertainty: Uncertainty) -> Array:
    """Return the standard errors of `with_defined`."""
    table = fitted.table
    errors = table.fill(np.zeros(len(table.rows)), uncertainty.free_errors)
    if not table.defined:
        return errors
    jacobian = table.defined.linearized(fitted.values, table.index, table.n_free)[1]
    return np.append(errors, uncertainty.standard_errors(jacobian))


def standardized_errors(fitted: Fitted, uncertainty: Uncertainty, kind: str) -> Array:
    """Return the standard errors of `standardize`."""
    jacobian = standardized_jacobian(fitted.solution.objective, fitted.implied, kind)
    return uncertainty.standard_errors(jacobian)


def r_squared(implied: Implied, names: Sequence[str]) -> Array:
    """Return the share of these variables' variance that is not their own disturbance's."""
    at = implied.layout.positions(names)
    return 1 - diagonal(implied.disturbances)[..., at] / diagonal(implied.cov)[..., at]
