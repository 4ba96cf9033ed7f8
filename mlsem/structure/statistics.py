"""The statistics that least squares fits, as the model implies them, and their Jacobian.

They are those of the outcomes given the covariates, with each ordinal variable's latent response
scaled to unit variance (Muthén 1984): a threshold is `(τ - intercept) / sd`, a slope `π / sd` and
a covariance `σ_ij / (sd_i sd_j)`, where `sd` is 1 for a continuous variable.
"""

import numpy as np

from mlsem.data.arrangement import Arrangement
from mlsem.linalg import Array, diagonal
from mlsem.structure.implied import Implied, Selection


class ImpliedStatistics:
    """One group's implied statistics: `values`, `(..., statistics)`, ordered by `arrangement`."""

    def __init__(self, implied: Implied, arrangement: Arrangement) -> None:
        self.implied, self.arrangement = implied, arrangement
        self._given = np.append(0, arrangement.given)
        observed = slice(len(arrangement.names))
        self._cov = implied.cov_given(self._given)
        matrix = self._cov[..., observed, observed].copy()
        matrix[..., self._given] = implied.effects_given(
            implied.effects[..., observed, :], self._given
        )
        self._precisions = np.where(arrangement.is_ordinal, 1 / diagonal(matrix), 1)
        row, column, is_threshold = arrangement.row, arrangement.column, arrangement.threshold >= 0
        raw = matrix[..., row, column]
        raw[..., is_threshold] -= implied.values[..., implied.layout.threshold_rows]
        self._scales = np.sqrt(self._precisions[..., row] * self._precisions[..., column])
        self._scales[..., is_threshold] *= -1
        self.values = raw * self._scales

    def _through_matrices(self, selection: Selection) -> Array:
        arrangement, ordinal = self.arrangement, self.implied.layout.ordinal
        directions = self.implied.directions_given(selection, self._given, self._cov)
        jacobian = directions.entries(arrangement.row, arrangement.column)
        jacobian *= self._scales[..., None]
        if len(ordinal):  # the scaling moves with the variances
            log_sd_slopes = np.zeros((*self._precisions.shape, len(directions)))
            log_sd_slopes[..., ordinal, :] = directions.entries(ordinal, ordinal)
            log_sd_slopes *= self._precisions[..., None] / 2
            both = log_sd_slopes.take(arrangement.row, -2) + log_sd_slopes.take(
                arrangement.column, -2
            )
            jacobian -= self.values[..., None] * both
        return jacobian

    def jacobian(self, selection: Selection) -> Array:
        """Differentiate in the selected cells: `(..., statistics, cells)`."""
        layout, outside = self.implied.layout, selection.cells.outside
        jacobian = np.zeros((*self.values.shape, len(outside)))
        in_matrices = outside < 0
        part = selection[in_matrices]
        columns = self._through_matrices(part)
        if layout.derives_variances:
            variances = Selection.of(layout.cells[layout.variance_rows], layout.size)
            derived = self._through_matrices(variances)
            columns += derived @ self.implied.derived_jacobian(part)
        jacobian[..., in_matrices] = columns
        places = (self.arrangement.threshold >= 0).nonzero()[0][outside[~in_matrices]]
        jacobian[..., places, (~in_matrices).nonzero()[0]] = -self._scales[..., places]
        return jacobian
