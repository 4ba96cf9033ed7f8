"""The moments that parameter values imply, and their first and second derivatives.

This is the reticular action model (McArdle and McDonald 1984). With paths `A`, covariances `S` and
`E = (I - A)^-1`, all `m` variables have the second moments `E S E'`. `F` selects the constant and
the `p` observed variables and subtracts `centre` from them, which gives `Σ = F E S E' F'`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlsem.linalg import Array, Indices, Mask, diagonal, inverse, submatrix
from mlsem.structure.directions import Directions
from mlsem.structure.layout import EXTRA, INSIDE, SCALE, Cells, Layout

_CONSTANT = np.zeros(1, np.intp)


@dataclass(frozen=True, eq=False)
class Selection:
    """Cells to differentiate in, as indices into the basis `[F E, F E S E'[:, origins]]`.

    `dΣ = u v' + v u'` has `u = (F E)[:, i]`, and `v = (F E)[:, j]` for a covariance `S[i, j]` or
    `v = (F E S E')[:, j]` for a path `A[i, j]`. With `predictor_means`, a path's derivative is that
    of the centred predictor: the target's intercept moves by `-mean` times as much as the path.
    The basis may end with the columns `F E mixtures`, for the covariances of `collinear` factors.
    """

    cells: Cells
    u: Indices
    v: Indices
    scale: Array
    origins: Indices
    predictor_means: Array | None
    mixtures: Array | None = None

    @classmethod
    def of(cls, cells: Cells, size: int, predictor_means: Array | None = None) -> "Selection":
        """Index `cells` among `size` variables. `predictor_means` has one entry for each cell."""
        paths = cells.is_path.nonzero()[0]
        means = [0.0] * len(paths) if predictor_means is None else predictor_means[paths].tolist()
        columns: dict[tuple[int, float], int] = {}
        v = cells.column.copy()
        v[paths] = [
            size + columns.setdefault(key, len(columns))
            for key in zip(v[paths].tolist(), means, strict=True)
        ]
        origins = np.array([origin for origin, _ in columns], np.intp)
        scale = np.where(cells.is_variance, 0.5, cells.outside == INSIDE)
        distinct = np.array([mean for _, mean in columns]) if any(means) else None
        return cls(cells, cells.row, v, scale, origins, distinct)

    def __getitem__(self, which: Indices | Mask) -> "Selection":
        picked = self.cells[which], self.u[which], self.v[which], self.scale[which]
        return Selection(*picked, self.origins, self.predictor_means, self.mixtures)

    def holds_extra(self, number: int) -> Mask:
        """Mark the cell, if it is selected, of `Implied.extras[..., number]`.

        No moment depends on it, so its direction is zero, and the loss adds its derivatives there.
        """
        return self.cells.outside == EXTRA - number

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
    """One block's matrices, given its rows' `values`, which may have leading batch axes.

    Attributes
    ----------
    paths, disturbances, effects : array, shape (..., m, m)
        `A`, `S` and `E`. The constant is variable 0, and `S[0, 0] = 1`.
    moments : array, shape (..., 1 + p, 1 + p)
        `Σ`, which is `[[1, d'], [d, cov + d d']]` with `d = mean - centre`.
    """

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
        self._observed_effects = self.effects[..., : 1 + layout.n_observed, :].copy()
        if centre is not None:
            self._observed_effects[..., 1:, 0] -= centre
        self._weighted_effects = self._observed_effects @ self.disturbances
        self.moments = self._weighted_effects @ self._observed_effects.mT

    def _derive_scales(self) -> None:
        """Fill in each ordinal variable's residual variance or scale factor from the other.

        The scale factor is `var(y* | covariates)^-1/2`, for the latent response `y*` (Muthén 1984).
        """
        layout, ordinal = self.layout, self.layout.ordinal
        self.values = self.values.copy()
        if layout.derives_variances:
            self.disturbances[..., ordinal, ordinal] = 0
        variances = diagonal(self.cov_given(np.append(0, layout.covariates)))[..., ordinal]
        if layout.derives_variances:
            gaps = self.values[..., layout.scale_rows] ** -2 - variances
            residuals = (self._variances_to_residuals @ gaps[..., None])[..., 0]
            self.values[..., layout.variance_rows] = residuals
            self.disturbances[..., ordinal, ordinal] = residuals
        else:
            self.values[..., layout.scale_rows] = variances**-0.5

    @cached_property
    def _variances_to_residuals(self) -> Array:
        """The inverse of `∂ var(y*_i) / ∂ S_jj = E_ij²`, among the ordinal variables."""
        return inverse(submatrix(self.effects, self.layout.ordinal) ** 2)

    def derived_jacobian(self, selection: Selection) -> Array:
        """Differentiate the derived residual variances: `(..., ordinal variables, cells)`."""
        layout, ordinal, cells = self.layout, self.layout.ordinal, selection.cells
        given = np.append(0, layout.covariates)
        explained = self.directions_given(selection, given, self.cov_given(given)).entries(
            ordinal, ordinal
        )
        is_scale = (cells.outside == SCALE) & (cells.column == ordinal[:, None])
        totals = is_scale * (-2 * self.values[..., layout.scale_rows, None] ** -3)
        return self._variances_to_residuals @ (totals - explained)

    def cov_given(self, given: Indices) -> Array:
        """Return the covariances `(..., m, m)` when these exogenous variables are held constant.

        They are `E S E'`, with the `given` columns of `E` set to zero.
        """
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
    def extras(self) -> Array:
        """The `e` parameters that the estimator declares, in order, of shape `(..., e)`."""
        return self.values[..., self.layout.extra_rows]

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
        if selection.predictor_means is not None:
            origins[..., 0] -= selection.predictor_means
        return origins

    def directions(self, selection: Selection) -> Directions:
        """Differentiate `moments` in the selected cells; `Selection` gives the formula."""
        return selection.directions(
            self._observed_effects, self._weighted_effects @ self._origins(selection).mT
        )

    def second_derivatives(
        self, selection: Selection, directions: Directions, projected: Array
    ) -> Array:
        """Return `tr(X d²Σ_kl)`, of shape `(..., cells, cells)`, given `directions.project(X)`.

        A path `j -> i` changes `E` by `E[:, i] E[j, :]`, so a second derivative has the form of
        `Directions.products`, with entries of `E` and `E S E'` as the other matrix.
        """
        origins, size = self._origins(selection), self.layout.size
        rows = selection.directions(origins, origins @ self.disturbances @ origins.mT).basis
        links, paths = np.zeros(projected.shape), slice(size, size + len(selection.origins))
        links[..., paths, :], links[..., paths] = rows, rows.mT
        return directions.products(2 * links, projected)

    def variance_jacobian(self, selection: Selection) -> Array:
        """Differentiate the variances of all variables: `(..., m, cells)`."""
        everyone = np.arange(self.layout.size)
        jacobian = self.directions_given(selection, _CONSTANT, self.cov).entries(everyone, everyone)
        if self.layout.derives_variances:
            jacobian += self.effects[..., self.layout.ordinal] ** 2 @ self.derived_jacobian(
                selection
            )
        return jacobian
