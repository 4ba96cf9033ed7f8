"""The moments that parameter values imply, and their first and second derivatives.

With `E = (I - A)^-1`, all variables have the second moments `E S E'`. `F` selects the constant
and the observed variables and subtracts `centre` from them, which gives `Σ = F E S E' F'`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlsem.linalg import Array, Indices, Mask, diagonal, inverse, submatrix
from mlsem.structure.directions import Directions
from mlsem.structure.layout import INSIDE, SCALE, Cells, Layout

_CONSTANT = np.zeros(1, np.intp)


@dataclass(frozen=True, eq=False)
class Selection:
    """Cells to differentiate in, as indices into the basis `[F E, F E S E'[:, origins]]`.

    A path may turn about a `pivot`: its target's intercept then moves by `-pivot` times as much.
    That keeps a slope distinct from its intercept however large the predictor's mean is.
    The basis may end with the columns `F E mixtures`, for the covariances of `collinear` factors.
    """

    cells: Cells
    u: Indices
    v: Indices
    scale: Array
    origins: Indices
    pivots: Array | None
    mixtures: Array | None = None

    @classmethod
    def of(cls, cells: Cells, size: int, pivots: Array | None = None) -> "Selection":
        """Index `cells` among `size` variables, with one pivot a cell if any."""
        paths = cells.is_path.nonzero()[0]
        turns = [0.0] * len(paths) if pivots is None else pivots[paths].tolist()
        columns: dict[tuple[int, float], int] = {}
        v = cells.column.copy()
        v[paths] = [
            size + columns.setdefault(key, len(columns))
            for key in zip(v[paths].tolist(), turns, strict=True)
        ]
        origins = np.array([origin for origin, _ in columns], np.intp)
        scale = np.where(cells.is_variance, 0.5, cells.outside == INSIDE)
        distinct = np.array([turn for _, turn in columns]) if any(turns) else None
        return cls(cells, cells.row, v, scale, origins, distinct)

    def __getitem__(self, which: Indices | Mask) -> "Selection":
        picked = self.cells[which], self.u[which], self.v[which], self.scale[which]
        return Selection(*picked, self.origins, self.pivots, self.mixtures)

    def mixed(self, which: Indices, basis: Array) -> "Selection":
        """Make these covariances those of the variables whose effects are `E basis`."""
        u, v, start = self.u.copy(), self.v.copy(), len(basis) + len(self.origins)
        columns, places = np.unique([u[which], v[which]], return_inverse=True)
        u[which], v[which] = start + places.reshape(2, -1)
        return replace(self, u=u, v=v, mixtures=basis[:, columns])

    def directions(self, effects: Array, along_paths: Array) -> Directions:
        """Put the basis together from its columns for the variables and for the paths' origins."""
        mixed = () if self.mixtures is None else (effects @ self.mixtures,)
        basis = np.concatenate([effects, along_paths, *mixed], -1)
        return Directions(basis, self.u, self.v, self.scale)


class Implied:
    """One group's matrices at given values, which may have leading batch axes."""

    def __init__(self, layout: Layout, values: Array, centre: Array | None = None) -> None:
        self.layout, self.values, self._centre = layout, values, centre
        self.paths, self.disturbances = layout.matrices(values)
        # Only the variables that paths leave take part in the inverse: in a CFA, the factors.
        sources = layout.sources
        leaving = self.paths.take(sources, -1)
        among = layout.source_identity - leaving.take(sources, -2)
        self.effects = np.zeros(self.paths.shape)
        self.effects[..., sources] = leaving @ inverse(among)
        self.effects += layout.identity
        if len(layout.ordinal):
            self._derive_scales()
        self._seen = self.effects[..., : 1 + layout.n_observed, :].copy()
        if centre is not None:
            self._seen[..., 1:, 0] -= centre
        self._spread = self._seen @ self.disturbances
        self.moments = self._spread @ self._seen.mT

    def _derive_scales(self) -> None:
        """Fill in each ordinal variable's residual variance or scale factor from the other."""
        layout, ordinal = self.layout, self.layout.ordinal
        self.values = self.values.copy()
        if layout.derives_variances:
            self.disturbances[..., ordinal, ordinal] = 0
        variances = diagonal(self.cov_given(np.append(0, layout.covariates)))[..., ordinal]
        if layout.derives_variances:
            gaps = self.values[..., layout.scale_rows] ** -2 - variances
            residuals = (self._unmixing @ gaps[..., None])[..., 0]
            self.values[..., layout.variance_rows] = residuals
            self.disturbances[..., ordinal, ordinal] = residuals
        else:
            self.values[..., layout.scale_rows] = variances**-0.5

    @cached_property
    def _unmixing(self) -> Array:
        """Maps the ordinal variables' variances to their residuals'; one may affect another."""
        return inverse(submatrix(self.effects, self.layout.ordinal) ** 2)

    def derived_jacobian(self, selection: Selection) -> Array:
        """Differentiate the derived residual variances in the selected cells."""
        layout, ordinal, cells = self.layout, self.layout.ordinal, selection.cells
        given = np.append(0, layout.covariates)
        explained = self.directions_given(selection, given, self.cov_given(given)).entries(
            ordinal, ordinal
        )
        is_scale = (cells.outside == SCALE) & (cells.column == ordinal[:, None])
        totals = is_scale * (-2 * self.values[..., layout.scale_rows, None] ** -3)
        return self._unmixing @ (totals - explained)

    def cov_given(self, given: Indices) -> Array:
        """Return the covariances of all variables when these exogenous ones are held constant."""
        effects = self.effects.copy()
        effects[..., given] = 0
        return effects @ self.disturbances @ effects.mT

    def effects_given(self, effects: Array, given: Indices) -> Array:
        """Take the given variables' columns of `E`; the constant's is that where the rest are 0."""
        columns = effects[..., given]
        columns[..., 0] -= np.vecdot(columns[..., 1:], self.effects[..., None, given[1:], 0])
        return columns

    def directions_given(self, selection: Selection, given: Indices, cov: Array) -> Directions:
        """Differentiate `cov_given`, with the effects of the given variables in their columns."""
        along_paths = cov.take(selection.origins, -1)
        along_paths[..., given, :] = self.effects_given(self._origins(selection), given).mT
        return selection.directions(self.effects, along_paths)

    @property
    def means(self) -> Array:
        """The means of all variables, the constant first."""
        return self.effects[..., 0]

    @cached_property
    def cov(self) -> Array:
        """The covariances of all variables; the constant's row and column are zero."""
        return self.cov_given(_CONSTANT)

    @property
    def observed_mean(self) -> Array:
        """The means of the observed variables."""
        return self.means[..., self.layout.observed]

    @property
    def observed_cov(self) -> Array:
        """The covariances of the observed variables."""
        return self.cov[..., self.layout.observed, self.layout.observed]

    def thresholds(self, variable: int) -> Array:
        """Return the points at which a variable's latent response is cut."""
        return self.values[..., self.layout.thresholds_of(variable)]

    def _origins(self, selection: Selection) -> Array:
        origins = self.effects.take(selection.origins, -2)
        if selection.pivots is not None:
            origins[..., 0] -= selection.pivots
        return origins

    def directions(self, selection: Selection) -> Directions:
        """Differentiate `moments` in the selected cells."""
        return selection.directions(self._seen, self._spread @ self._origins(selection).mT)

    def second_derivatives(
        self, selection: Selection, directions: Directions, projected: Array
    ) -> Array:
        """Return `tr(X d²Σ_kl)`, given `directions.project(X)`.

        A path `j -> i` changes `E` by `E[:, i] E[j, :]`, so a second derivative has the form of
        `Directions.products`, with entries of `E` and `E S E'` as the other matrix.
        """
        origins, size = self._origins(selection), self.layout.size
        rows = selection.directions(origins, origins @ self.disturbances @ origins.mT).basis
        links, paths = np.zeros(projected.shape), slice(size, size + len(selection.origins))
        links[..., paths, :], links[..., paths] = rows, rows.mT
        return directions.products(2 * links, projected)

    def variance_jacobian(self, selection: Selection) -> Array:
        """Differentiate the variances of all variables in the selected cells."""
        everyone = np.arange(self.layout.size)
        jacobian = self.directions_given(selection, _CONSTANT, self.cov).entries(everyone, everyone)
        if self.layout.derives_variances:
            jacobian += self.effects[..., self.layout.ordinal] ** 2 @ self.derived_jacobian(
                selection
            )
        return jacobian
