"""The result of an exploratory factor analysis. Its tables are built when asked for."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mlsem.arguments import real_number, several
from mlsem.errors import SemError, warn
from mlsem.estimation.model import Model
from mlsem.exploratory import summary
from mlsem.exploratory.equivalent import standard_errors
from mlsem.exploratory.plots import loadings_plot
from mlsem.exploratory.rotation import Rotated, variance_explained
from mlsem.exploratory.solution import SALIENT, Factoring, rotation_faults
from mlsem.hints import misspelling
from mlsem.inference.fitted import estimator_of
from mlsem.linalg import Array, outer, quiet_numerics
from mlsem.report import frames
from mlsem.report.text import Text, html_notes, table_lines, warnings_block
from mlsem.scales.measurement import Level, Measurement
from mlsem.scales.methods import FactorScores
from mlsem.scales.scores import Scorer, regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _cutoff(value: float) -> float:
    return 0.0 if value == 0 else real_number("cutoff", value, above=0)


class Efa(FactorScores):
    """Rotated factors of standardized items, as `efa` returns them.

    Every table has the factors in one order, by the variance that they explain, and with one sign,
    such that their loadings sum above zero. A target sets the order itself.

    Attributes
    ----------
    warnings : tuple of str
        Every reason not to take the result at face value.
    """

    def __init__(
        self, factoring: Factoring, rotated: Rotated, factors: list[str], notes: Sequence[str]
    ) -> None:
        self._factoring, self._rotated, self._factors = factoring, rotated, factors
        self._items = list(factoring.items.sample.names)
        self.warnings = (*notes, *factoring.faults(), *rotation_faults(rotated, factors))

    def _by_item(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self._items, self._factors, copy=True)

    @property
    def converged(self) -> bool:
        """Whether both the extraction and the rotation reached an optimum."""
        return self._factoring.extraction.converged and self._rotated.converged

    @property
    def admissible(self) -> bool:
        """Whether they did, and there is no Heywood case."""
        return self.converged and self._factoring.extraction.admissible

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._factoring.items.sample.n

    @property
    def loadings(self) -> pd.DataFrame:
        """The pattern: each item's regression on the factors."""
        return self._by_item(self._rotated.loadings)

    @property
    def structure(self) -> pd.DataFrame:
        """The correlations of the items with the factors, `loadings @ phi`."""
        return self._by_item(self._rotated.loadings @ self._rotated.phi)

    @property
    def phi(self) -> pd.DataFrame:
        """The correlations among the factors."""
        return frames.square(self._rotated.phi, self._factors)

    @property
    def uniquenesses(self) -> pd.Series:
        """The share of each item's variance that the factors leave."""
        return pd.Series(self._factoring.extraction.uniquenesses, self._items, name="uniqueness")

    @property
    def communalities(self) -> pd.Series:
        """The share of each item's variance that the factors explain."""
        return (1 - self.uniquenesses).rename("communality")

    @property
    def variance_explained(self) -> pd.DataFrame:
        """Each factor's `variance`, `diag(Φ Λ'Λ)`, its `proportion`, and the `cumulative`."""
        variances = variance_explained(self._rotated.loadings, self._rotated.phi)
        shares = variances / len(self._items)
        columns = {"variance": variances, "proportion": shares, "cumulative": shares.cumsum()}
        return pd.DataFrame(columns, index=self._factors)

    def residuals(self) -> pd.DataFrame:
        """Return the sample's correlations less those that the factors imply."""
        factoring, coverage = self._factoring, self._factoring.items.sample.groups[0].coverage
        known = True if coverage is None else coverage > 0
        return frames.square(
            np.where(known, factoring.corr - factoring.implied, np.nan), self._items
        )

    @quiet_numerics()
    def fit_measures(self, measures: str | Sequence[str] | None = None) -> pd.Series:
        """Return all fit measures, or those named, as `Fit.fit_measures` does.

        An extraction that has no χ² gives only `df`, `ntotal`, `srmr` and `crmr`.
        """
        known = self._factoring.measures
        wanted = [str(name).lower().replace(".", "_") for name in several(measures)] or list(known)
        for name in wanted:
            if name not in known:
                self._require_test(f"measure '{name}'")
                raise SemError(f"This fit has no measure '{name}'.{misspelling(name, known)}")
        return pd.Series([known[name] for name in wanted], index=wanted)

    def _require_test(self, what: str) -> None:
        if not self._factoring.tested:
            own = estimator_of(self._factoring.items).name
            raise SemError(
                f"Extraction by {self._factoring.method} from these correlations gives no {what}. "
                f"Leave method out, to use {own}."
            )

    @cached_property
    def _errors(self) -> Sequence[Array]:
        self._require_test("standard errors")
        with quiet_numerics():
            errors = standard_errors(self._factoring.fitted, self._rotated)
        return [each * (1 if self.converged else np.nan) for each in errors]

    @property
    def loadings_se(self) -> pd.DataFrame:
        """The standard errors of `loadings`, which allow for the rotation."""
        return self._by_item(self._errors[0])

    @property
    def phi_se(self) -> pd.DataFrame:
        """The standard errors of `phi`."""
        return frames.square(self._errors[1], self._factors)

    @quiet_numerics()
    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        """Return loadings, factor correlations and uniquenesses with their errors and intervals."""
        rows = [(factor, "=~", item) for factor in self._factors for item in self._items]
        rows += [(first, "~~", second) for first, second in combinations(self._factors, 2)]
        rows += [(item, "~~", item) for item in self._items]
        pairs, rotated = np.triu_indices(len(self._factors), 1), self._rotated
        estimates, errors = (
            np.concatenate([loadings.T.ravel(), phi[pairs], unique])
            for loadings, phi, unique in (
                (rotated.loadings, rotated.phi, self._factoring.extraction.uniquenesses),
                self._errors,
            )
        )
        columns = frames.wald_columns(estimates, errors, level)
        return pd.DataFrame(rows, columns=["lhs", "op", "rhs"]).assign(**columns)

    def _scoring(self, scorer: Scorer) -> tuple[Model, list[Measurement], Sequence[str]]:
        if not self.converged:
            raise SemError("The analysis did not converge, so there are no factor scores.")
        if not self.admissible:
            warn("The solution is improper, so its scores may be meaningless. See the summary.")
        factoring, phi, k = self._factoring, self._rotated.phi, len(self._factors)
        group = factoring.items.sample.groups[0]
        mean, sd, thresholds = group.mean, np.sqrt(group.cov.diagonal()), {}
        if factoring.tested and factoring.items.incomplete:
            implied = factoring.fitted.implied[0]
            mean, sd = implied.observed_mean, np.sqrt(implied.observed_cov.diagonal())
        if statistics := group.statistics:
            places = statistics.arrangement
            for i in np.flatnonzero(places.is_ordinal):
                thresholds[int(i) - 1] = statistics.values[
                    (places.row == i) & (places.threshold >= 0)
                ]
        # Thurstone's weights use the sample's correlations; under ML the implied give the same.
        thurstone = scorer is regression and not (factoring.tested or thresholds)
        cov = (factoring.corr if thurstone else factoring.implied) * outer(sd)
        loadings = self._rotated.loadings * sd[:, None]
        residual = np.diag(factoring.extraction.uniquenesses * sd**2)
        levels = (Level(np.arange(k), loadings, np.ones(k), residual),)
        measurement = Measurement(mean, cov, loadings @ phi, np.zeros(k), phi, levels, thresholds)
        return factoring.items, [measurement], self._factors

    def to_syntax(self, cutoff: float = SALIENT, cross_loadings: bool = False) -> str:
        """Write the confirmatory model that this solution suggests.

        Each item goes to the factor of its largest loading, if that reaches `cutoff` in size, or
        with `cross_loadings` to every factor on which it does. The factors may correlate.
        """
        return Text(summary.syntax(self.loadings, _cutoff(cutoff), cross_loadings))

    def plot(
        self, ax: "Axes | None" = None, *, cutoff: float = SALIENT, sort: bool = True
    ) -> "Figure":
        """Draw the loadings, on `ax` or on a new figure, and return the figure."""
        loadings = self.loadings
        return loadings_plot(
            loadings.iloc[summary.by_factor(loadings)] if sort else loadings, _cutoff(cutoff), ax
        )

    @quiet_numerics()
    def summary(
        self, *, cutoff: float = SALIENT, sort: bool = False, se: bool = False, digits: int = 3
    ) -> str:
        """Return the results as text, without the loadings that are below `cutoff` in size.

        `sort` groups the items by factor, and `se` adds the standard errors.
        """
        cutoff, loadings = _cutoff(cutoff), self.loadings
        order = summary.by_factor(loadings) if sort else np.arange(len(loadings))
        table = pd.concat([loadings, self.communalities, self.uniquenesses], axis=1).iloc[order]
        hidden = (table.abs() < cutoff).to_numpy() & (
            np.arange(table.shape[1]) < len(self._factors)
        )
        note = f" (those below {cutoff:g} in size are hidden)" if cutoff else ""
        lines = [
            *summary.heading(self._factoring, self._rotated),
            *warnings_block(self.warnings),
            *summary.fit_lines(self._factoring.measures),
            *("", f"Standardized Loadings{note}:", ""),
            *table_lines(table, digits, hidden),
        ]
        correlated = self._rotated.rotation.oblique and len(self._factors) > 1
        sections = {"Variance Explained": self.variance_explained.T}
        if correlated:
            sections["Factor Correlations"] = self.phi
        if se:
            sections["Standard Errors of the Loadings"] = self.loadings_se.iloc[order]
        if se and correlated:
            sections["Standard Errors of the Factor Correlations"] = self.phi_se
        for title, frame in sections.items():
            lines += ["", f"{title}:", "", *table_lines(frame, digits)]
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        parts = [
            f"{self._factoring.method}, {self.nobs} rows, {len(self._items)} items",
            f"{len(self._factors)} factor(s), rotation {self._rotated.rotation.name}",
        ]
        if not self.admissible:
            parts.append("NOT ADMISSIBLE" if self.converged else "NOT CONVERGED")
        if self.warnings:
            parts.append(f"{len(self.warnings)} warning(s)")
        return f"<Efa: {', '.join(parts)}; see .summary()>"

    def _repr_html_(self) -> str:
        loadings = self.loadings.assign(uniqueness=self.uniquenesses)
        tables = (table.to_html(float_format="{:z.3f}".format) for table in (loadings, self.phi))
        return html_notes([repr(self), *self.warnings]) + "".join(tables)
