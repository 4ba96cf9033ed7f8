"""The reliability of sum scores, and the validity of factors. See docs/scales.md."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import special

from mlsem.analysis.measurement import orders, thresholds_of
from mlsem.data.bivariate import joint_probability
from mlsem.data.sample import Group
from mlsem.errors import in_group, listing
from mlsem.linalg import Array, Indices, correlation, inverse, outer, submatrix
from mlsem.spec.roles import Roles
from mlsem.structure.implied import Implied


def alpha(cov: Array) -> float:
    """Return Cronbach's alpha, `k/(k-1) (1 - tr S / 1'S1)`; NaN for one item."""
    k = len(cov)
    return float(k / (k - 1) * (1 - cov.trace() / cov.sum())) if k > 1 else np.nan


def code_variance(corr: Array, thresholds: list[Array]) -> float:
    """Return the covariance of two sums of codes whose latent responses correlate so across them.

    This is the sum in formula 21 of Green and Yang (2009). The thresholds are standardized.
    """
    cuts = np.concatenate(thresholds)
    items = np.repeat(np.arange(len(thresholds)), [len(each) for each in thresholds])
    rho = np.clip(submatrix(corr, items), -1 + 1e-15, 1 - 1e-15)
    return float(joint_probability(cuts[:, None], cuts, rho).sum() - special.ndtr(cuts).sum() ** 2)


def _pairwise_cov(values: Array) -> Array:
    """Return each pair's covariance over the rows that have both."""
    present, filled = 1.0 * ~np.isnan(values), np.nan_to_num(values)
    counts, sums = present.T @ present, filled.T @ present
    return (filled.T @ filled - sums * sums.T / counts) / (counts - 1)


class Scales:
    """One group's factors, each with the items that measure it directly or through other factors.

    `cov` is the sample's. Omega and AVE are shares of it if `observed`, and otherwise of the
    implied covariances. A loading of exactly zero does not make an item part of a scale.
    """

    def __init__(
        self, implied: Implied, roles: Roles, group: Group, cov: Array, observed: bool = False
    ) -> None:
        layout = implied.layout
        self._whole = cov if observed else implied.observed_cov
        self._implied, self._roles, self._group, self._cov = implied, roles, group, cov
        cells, paths = layout.cells[layout.is_loading], np.zeros(implied.paths.shape)
        paths[cells.row, cells.column] = implied.values[layout.is_loading]
        self._direct, self._among = (
            paths[x, layout.latent] for x in (layout.observed, layout.latent)
        )
        self._total = inverse(layout.identity - paths)[layout.observed, layout.latent]
        self._phi = implied.cov[layout.latent, layout.latent]
        self._thresholds = thresholds_of(implied)
        known = {factor for order in orders(roles) for factor in order}
        self.items: dict[str, Indices] = {
            factor: np.flatnonzero(self._total[:, j])
            for j, factor in enumerate(roles.latent)
            if factor in known and self._total[:, j].any()
        }

    @property
    def direct_items(self) -> dict[str, Indices]:
        """The factors that have at least two observed indicators, with those."""
        columns = zip(self._roles.latent, self._direct.T, strict=True)
        return {name: np.flatnonzero(x) for name, x in columns if np.count_nonzero(x) > 1}

    @cached_property
    def hierarchical(self) -> bool:
        """Whether there is a higher-order factor, or one whose items include all of another's."""
        sets = [set(items) for items in self.items.values()]
        nested = any(a < b or b < a for a, b in combinations(sets, 2) if min(len(a), len(b)) > 1)
        return nested or bool(self._among.any())

    def _share(self, common: Array, items: Indices) -> float:
        """Return the share of the sum score's variance that these covariances make up."""
        common, cov = submatrix(common, items), submatrix(self._whole, items)
        ordinal = [i for i in items if i in self._thresholds]
        if not ordinal:
            return float(common.sum() / cov.sum())
        if len(ordinal) < len(items):
            return np.nan
        implied = self._implied
        sd, mean = np.sqrt(implied.observed_cov.diagonal()), implied.observed_mean
        cuts = [(self._thresholds[i] - mean[i]) / sd[i] for i in items]
        return code_variance(common / outer(sd[items]), cuts) / code_variance(
            correlation(cov), cuts
        )

    def _ave(self, j: int, items: Indices) -> float:
        if not self._direct[items, j].all() or np.count_nonzero(self._direct[items]) > len(items):
            return np.nan
        variances = self._whole.diagonal()[items]
        if self._thresholds:  # a latent response's variance is the model's choice
            is_ordinal = np.isin(items, list(self._thresholds))
            variances = np.where(
                is_ordinal, self._implied.observed_cov.diagonal()[items], variances
            )
        return float((self._direct[items, j] ** 2).sum() * self._phi[j, j] / variances.sum())

    def coefficients(self, factor: str) -> dict[str, float]:
        """Return a factor's row of the table."""
        j, items = self._roles.latent.index(factor), self.items[factor]
        pattern, cov = outer(self._total[:, j]), submatrix(self._cov, items)
        row = {
            "alpha": alpha(cov),
            "omega": self._share(pattern * self._phi[j, j], items),
            "ave": self._ave(j, items),
        }
        if self.hierarchical:
            own = np.eye(len(self._phi))[j] - self._among[j]  # the factor less its higher ones
            row["omega_h"] = self._share(pattern * (own @ self._phi @ own), items)
            row["omega_total"] = self._share(self._direct @ self._phi @ self._direct.T, items)
        if self._thresholds and self._group.cases is not None:
            row["alpha_ordinal"] = np.nan
            if self._thresholds.keys() & set(items):
                row["alpha_ordinal"] = alpha(correlation(cov))
                row["alpha"] = alpha(_pairwise_cov(self._group.cases.values[:, items]))
        return row

    def doubts(self) -> Iterator[str]:
        """Yield a warning for each scale whose sum score is not what the user will have in mind."""
        names, where = self._roles.observed, in_group(self._group.label)
        for factor, items in self.items.items():
            loadings = self._total[items, self._roles.latent.index(factor)]
            opposed = items[loadings * (loadings**3).sum() < 0]
            if len(opposed) and submatrix(self._cov, items).min() < 0:
                yield (
                    f"The loading of {listing(names[i] for i in opposed)} on '{factor}'{where} is "
                    "opposite to the others'. Alpha and omega are those of the plain sum, in which "
                    "it cancels them: reverse such items first."
                )
            if 0 < len(self._thresholds.keys() & set(items)) < len(items):
                yield f"'{factor}' has both ordinal and continuous items, so it has no omega."


def htmt(corr: Array, items: Mapping[str, Indices], geometric: bool) -> Array:
    """Return each pair of scales' mean absolute correlation, over those within the two."""
    sizes = np.log(np.abs(corr)) if geometric else np.abs(corr)
    means = np.empty((len(items), len(items)))
    for i, first in enumerate(items.values()):
        for j, second in enumerate(items.values()):
            distinct = first[:, None] != second
            means[i, j] = sizes[np.ix_(first, second)][distinct].sum() / distinct.sum()
    return correlation(np.exp(means) if geometric else means)
