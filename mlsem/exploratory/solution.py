"""Extract factors from checked items, judge the fit, and name what is wrong with the solution."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mlsem.data.checks import dependent_variables
from mlsem.errors import SemError, listing
from mlsem.estimation.model import Model
from mlsem.exploratory import extraction
from mlsem.exploratory.equivalent import equivalent_fit, standardized_loadings
from mlsem.exploratory.extraction import Extraction, degrees_of_freedom, most_factors
from mlsem.exploratory.rotation import Rotated, canonical
from mlsem.inference.fitted import Fitted, estimator_of
from mlsem.linalg import Array, correlation

SALIENT = 0.3
_NEARLY_ONE = 0.99


def correlations(items: Model, definite: str = "") -> Array:
    """Return the items' correlations, which must be known. `definite` names who needs that too."""
    group = items.sample.groups[0]
    if items.n_unseen or not group.saturated:
        raise SemError(
            "So many values are missing that some correlations cannot be estimated. Use fewer "
            "items, or efa() with method='ml', which does not need them."
        )
    corr = correlation(group.cov)
    if definite and (found := dependent_variables(corr, items.sample.names)):
        raise SemError(
            f"{definite} needs positive definite correlations, and the polychoric ones among "
            f"{listing(found)} are not. Merge rare categories, or leave out one of those items."
        )
    return corr


def check_count(n_factors: int, n_items: int) -> None:
    """Refuse more factors than the correlations can determine."""
    if n_factors > most_factors(n_items):
        raise SemError(
            f"There are too many factors: {n_items} items can determine at most "
            f"{most_factors(n_items)}, not {n_factors}. Extract fewer, or add items."
        )


def own_method(items: Model) -> str | None:
    """Name the method of extraction that minimises the estimator's own loss, if there is one."""
    return "ml" if estimator_of(items).is_normal else None


class Factoring:
    """Unrotated factors. `method` is a key of `extraction.METHODS`, or None for the estimator's.

    `tested` says whether the loadings are the estimator's own, so that χ² and errors exist.
    """

    def __init__(self, items: Model, n_factors: int, method: str | None) -> None:
        check_count(n_factors, len(items.sample.names))
        estimator, own = estimator_of(items), own_method(items)
        self.items = items
        self.n_factors = n_factors
        self.tested = method in (None, own)
        self.method = estimator.name if self.tested else str(method).upper()
        corr = correlation(items.sample.groups[0].cov)
        if not self.tested:
            corr = correlations(items, "method='ml'" if method == "ml" else "")
        self.extraction = extraction.METHODS[method or own or "minres"](corr, n_factors)
        if (found := np.count_nonzero((self.extraction.loadings**2).sum(0) > 1e-9)) < n_factors:
            raise SemError(
                f"There are too many factors: these correlations hold only {found}, not "
                f"{n_factors}. Extract fewer."
            )
        if self.tested and (items.incomplete or own is None):
            loadings = canonical(standardized_loadings(self.fitted))
            self.extraction = Extraction(loadings, self.fitted.solution.converged)
        self.corr = corr

    @cached_property
    def fitted(self) -> Fitted:
        """The equivalent confirmatory model."""
        return equivalent_fit(self.items, self.extraction)

    @property
    def implied(self) -> Array:
        """The correlations that the factors imply."""
        loadings = self.extraction.loadings
        return loadings @ loadings.T + np.diag(self.extraction.uniquenesses)

    @cached_property
    def measures(self) -> dict[str, float]:
        """The fit measures; all but the counts are NaN without an optimum."""
        p = len(self.corr)
        if self.tested:
            measures = self.fitted.measures()
        else:
            squares = ((self.corr - self.implied) ** 2).sum()
            measures = {
                "df": degrees_of_freedom(p, self.n_factors),
                "ntotal": self.items.sample.n,
                "srmr": np.sqrt(squares / (p * (p + 1))),
                "crmr": np.sqrt(squares / (p * (p - 1))),
            }
        kept = measures if self.extraction.converged else ("npar", "df", "ntotal")
        return {name: float(x) if name in kept else np.nan for name, x in measures.items()}

    def faults(self) -> Iterator[str]:
        """Yield a warning for each fault of the extraction."""
        uniquenesses = self.extraction.uniquenesses
        names = self.items.sample.names
        if not self.extraction.converged:
            yield (
                f"The extraction of {self.n_factors} factor(s) did not converge. The loadings are "
                "only where the search stopped. There are probably too many factors."
            )
        elif not self.extraction.determined:
            yield (
                f"There are too many factors: the data do not determine {self.n_factors}, and "
                "other loadings and uniquenesses fit just as well. Extract fewer."
            )
        if len(improper := np.flatnonzero(uniquenesses <= 0)):
            found = listing(f"{names[i]} ({uniquenesses[i]:.3g})" for i in improper)
            yield (
                f"Heywood case with {self.n_factors} factor(s): the uniqueness of {found} is on "
                "its bound of zero or below it, so the solution is improper. That points to too "
                "many factors, a factor with too few items, or too few rows."
            )


def rotation_faults(rotated: Rotated, factors: list[str]) -> Iterator[str]:
    """Yield a warning for each fault of a rotated solution."""
    rotation = rotated.rotation
    if not rotated.converged:
        yield (
            f"The {rotation.name} rotation did not converge, so the loadings are not its optimum. "
            f"Raise max_iter (now {rotation.max_iter}), or choose another rotation."
        )
    for i, j in np.argwhere(np.triu(np.abs(rotated.phi), 1) > _NEARLY_ONE)[:1]:
        yield (
            f"The factors {factors[i]} and {factors[j]} correlate {rotated.phi[i, j]:.3f}, so the "
            "rotation has merged them. Extract fewer factors, or choose another rotation."
        )
    salient = np.count_nonzero(np.abs(rotated.loadings) >= SALIENT, axis=0)
    if rotation.name != "none" and len(thin := np.flatnonzero(salient < 2)):
        yield (
            f"There may be too many factors: fewer than two loadings reach {SALIENT} on "
            f"{listing(factors[j] for j in thin)}."
        )
