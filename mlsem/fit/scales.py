"""A fit's methods for scale development."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlsem.arguments import flag
from mlsem.errors import SemError, warn
from mlsem.estimation.model import Model
from mlsem.fit.base import FitBase
from mlsem.inference.fitted import require_optimum
from mlsem.linalg import Array, correlation, quiet_numerics
from mlsem.report import frames
from mlsem.scales.measurement import Measurement, measurement_of
from mlsem.scales.methods import ScoreMethods
from mlsem.scales.reliability import Scales, htmt
from mlsem.scales.scores import Scorer


class ScaleMethods(FitBase, ScoreMethods):
    """Factor scores, reliability and validity."""

    def _require_factors(self, what: str) -> None:
        if not any(self.spec.roles.indicators.values()):
            raise SemError(f"The model has no factor with indicators, so there are no {what}.")
        require_optimum(self.fitted, what)
        if len(self.fitted.solution.inverse.flat):
            warn(f"The model is not identified, so its {what} may be arbitrary. See the summary.")
        elif not self.admissible:
            warn(f"The solution is improper, so its {what} may be meaningless. See the summary.")

    def _scoring(self, scorer: Scorer) -> tuple[Model, list[Measurement], Sequence[str]]:
        self._require_factors("factor scores")
        model = self.fitted.model
        measurements = [
            measurement_of(
                implied,
                self.spec.roles,
                None if model.defaults.meanstructure else group.mean,
            )
            for implied, group in zip(self.fitted.implied, model.sample.groups, strict=True)
        ]
        return model, measurements, self.spec.latent

    def _sample_covs(self) -> list[Array]:
        """Return each group's covariances, with NaN for those that the data leave unknown."""
        model = self.fitted.model
        return [
            cov
            if group.coverage is None
            else np.where((group.coverage > 0) & group.saturated, cov, np.nan)
            for group, cov in zip(model.sample.groups, model.covs, strict=True)
        ]

    def _scales(self, obs_var: bool = False) -> list[Scales]:
        groups = enumerate(zip(self.fitted.implied, self._sample_covs(), strict=True))
        return [Scales(self.fitted.model, g, implied, cov, obs_var) for g, (implied, cov) in groups]

    @quiet_numerics()
    def reliability(self, obs_var: bool = False) -> pd.DataFrame:
        """Return `alpha`, `omega` and `ave` for each factor's items, as semTools defines them.

        In bifactor and higher-order models, `omega` is `omega_total`: the share of the sum score's
        variance that is due to all factors. That due to this one alone is `omega_h` for a general
        factor, and `omega_hs` for a subscale. For ordinal items alpha and omega are those of the
        summed codes, and `alpha_ordinal` is that of the polychorics. Omega and AVE are shares of
        the implied variances or, with `obs_var`, of the sample's. Growth factors have no row.
        """
        flag("obs_var", obs_var)
        self._require_factors("reliabilities")
        parts = []
        for scales in self._scales(obs_var):
            if not scales.items:
                raise SemError(
                    "No factor here stands for a scale. The factors of a growth or panel model "
                    "describe change, so the sum of their indicators has no alpha or omega. For "
                    "the share of each occasion's variance that they explain, use rsquare()."
                )
            rows = [scales.coefficients(factor) for factor in scales.items]
            parts.append(pd.DataFrame(rows, index=list(scales.items)))
            for note in scales.doubts():
                warn(note)
        return frames.by_group(self.fitted.table.groups, parts)

    @quiet_numerics()
    def htmt(self, geometric: bool = True) -> pd.DataFrame:
        """Return the heterotrait-monotrait ratio of each pair of factors with two or more items.

        It needs only the sample's correlations. As in semTools the means are geometric (HTMT2);
        `geometric=False` gives the original ratio of Henseler, Ringle and Sarstedt (2015).
        """
        flag("geometric", geometric)
        parts = []
        for scales in self._scales():
            items, corr = scales.direct_items, correlation(scales.cov)
            if len(items) < 2:
                raise SemError("HTMT needs two factors that each have at least two items.")
            parts.append(frames.square(htmt(corr, items, geometric), list(items)))
        return frames.by_group(self.fitted.table.groups, parts)
