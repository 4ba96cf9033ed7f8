"""The confirmatory model that fits exactly as an exploratory one does (Jöreskog 1969).

Its factors are uncorrelated, and the j-th of k anchor items has no loading past the j-th. The core
then supplies FIML, least squares for ordinal items, the fit measures and the sampling covariance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from mlsem.estimation.model import Model
from mlsem.estimation.solution import Solution
from mlsem.estimation.solve import solve_from
from mlsem.estimation.starts import with_means
from mlsem.exploratory.extraction import Extraction
from mlsem.exploratory.rotation import Rotated
from mlsem.inference.fitted import Fitted
from mlsem.inference.standardize import standardize, standardized_jacobian
from mlsem.linalg import Array
from mlsem.spec.spec import Spec, spec_of
from mlsem.spec.table import build_table
from mlsem.syntax.statements import Relation

_ITERATIONS = 400


def factor_names(count: int, items: Sequence[str]) -> list[str]:
    """Name the factors f1, f2 and so on, or ff1 if an item has such a name."""
    prefix = "f"
    while not set(items).isdisjoint(names := [f"{prefix}{j + 1}" for j in range(count)]):
        prefix += "f"
    return names


def item_spec(items: Sequence[str], loadings: Sequence[Relation] = (), floor: bool = False) -> Spec:
    """Make the model of these loadings and the items' variances, with a `floor` of 0 or none."""
    modifiers = {"lower": (0.0,)} if floor else {}
    return spec_of([*loadings, *(Relation(item, "~~", item, modifiers, 0) for item in items)])


def _solve(items: Model, start: Extraction, floor: bool) -> Solution:
    names = items.sample.names
    group = items.sample.groups[0]
    p, k = start.loadings.shape
    axes, _, anchors = qr(start.loadings.T, pivoting=True)
    zeros = {(anchors[i], j) for j in range(k) for i in range(j)}
    relations = [
        Relation(factor, "=~", item, {"fixed": (0.0,)} if (i, j) in zeros else {}, 0)
        for j, factor in enumerate(factor_names(k, names))
        for i, item in enumerate(names)
    ]
    defaults = replace(items.defaults, std_lv=True, orthogonal=True)
    table = build_table(item_spec(names, relations, floor), defaults)
    model = items.with_table(table).sharing(items)
    layout, sd = model.layout_of(0), np.ones(1 + p + k)
    paths, covariances = np.zeros((2, layout.size, layout.size))
    paths[layout.observed, layout.latent] = start.loadings @ axes
    covariances[layout.observed, layout.observed] = np.diag(start.uniquenesses)
    sd[layout.observed] = np.sqrt(model.covs[0].diagonal())
    units = layout.cells.units(sd)
    values = layout.read(paths, covariances) * units
    if group.statistics is not None:
        is_threshold = group.statistics.arrangement.threshold >= 0
        values[layout.threshold_rows] = group.statistics.values[is_threshold]
    first = table.first_rows
    return solve_from(model, with_means(model, values[first], units[first], True), _ITERATIONS)


def equivalent_fit(items: Model, start: Extraction) -> Fitted:
    """Fit from these loadings. Bounds slow the search, so they are added only if they matter."""
    can_bound = not items.settings.ordered  # an ordinal item's residual variance is no parameter
    floor = can_bound and not start.uniquenesses.all()
    solution = _solve(items, start, floor)
    if can_bound and not floor and not (solution.converged and solution.proper):
        solution = _solve(items, start, floor=True)
    return Fitted(solution)


def standardized_loadings(fitted: Fitted) -> Array:
    """Return the model's loadings, which are the first rows of its table."""
    spec = fitted.table.spec
    p, k = len(spec.observed), len(spec.latent)
    return standardize(fitted.model, fitted.implied)[: p * k].reshape(k, p).T


def standard_errors(fitted: Fitted, rotated: Rotated) -> tuple[Array, Array, Array]:
    """Apply the delta method to the rotated loadings, `Φ` and the uniquenesses."""
    (p, k), unrotated = rotated.unrotated.shape, rotated.unrotated
    left, _, right = np.linalg.svd(standardized_loadings(fitted).T @ unrotated)
    jacobian = standardized_jacobian(fitted.model, fitted.implied, "all")
    changes = jacobian[: p * k].reshape(k, p, -1).T @ (left @ right)
    moving = np.flatnonzero(changes.any((1, 2)))
    result = np.zeros(((p + k) * k, len(changes)))
    result[:, moving] = rotated.jacobian(changes[moving]).T
    errors = fitted.uncertainty.standard_errors(np.vstack([result, jacobian[p * k :][:p]]))
    return errors[: p * k].reshape(p, k), errors[p * k : -p].reshape(k, k), errors[-p:]
