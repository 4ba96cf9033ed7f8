"""The result of a fit. Its tables are built when asked for."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from mlsem.arguments import choice
from mlsem.errors import SemError
from mlsem.fit import summary
from mlsem.fit.effects import QuestionMethods
from mlsem.fit.hypotheses import TestingMethods
from mlsem.fit.refits import ResamplingMethods
from mlsem.fit.report import PublishingMethods
from mlsem.fit.sample import SampleMethods
from mlsem.fit.scales import ScaleMethods
from mlsem.inference import residuals, standardize
from mlsem.inference.fitted import require_optimum
from mlsem.linalg import Array, correlation, quiet_numerics
from mlsem.report import frames
from mlsem.report.text import Text, parameter_sections, rsquare_block, warnings_block
from mlsem.resampling.result import Bootstrap, bootstrap_counts


class Fit(
    SampleMethods,
    TestingMethods,
    ResamplingMethods,
    ScaleMethods,
    QuestionMethods,
    PublishingMethods,
):
    """A fitted model, as `cfa`, `sem` and `growth` return it.

    With groups, a table that has no `group` column has the groups' values as its first index
    level, so that `fit.residuals().loc["Pasteur"]` is one group's.

    Attributes
    ----------
    warnings : tuple of str
        Every reason not to take the result at face value.
    """

    @quiet_numerics()
    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        """Return every parameter, fixed and defined ones too, with intervals at this `level`."""
        fitted, table = self.fitted, self.fitted.table
        if self.resamples:
            return Bootstrap(fitted, self.resamples).estimates(level=level)
        errors = standardize.raw_errors(fitted, fitted.uncertainty)
        columns = frames.wald_columns(standardize.with_defined(table, fitted.values), errors, level)
        return frames.parameter_frame(table, columns | standardize.usual_columns(fitted))

    @quiet_numerics()
    def standardized(self, kind: str = "all", level: float = 0.95) -> pd.DataFrame:
        """Return the standardized solution, with standard errors by the delta method.

        `kind` says what is standardized: "all", "lv" (factors) or "nox" (all but covariates).
        """
        fitted, kind = self.fitted, standardize.checked_kind(kind)
        if self.resamples:
            return Bootstrap(fitted, self.resamples).standardized(kind, level=level)
        values = standardize.standardize(fitted.model, fitted.implied, kind)
        errors = standardize.standardized_errors(fitted, fitted.uncertainty, kind)
        columns = frames.wald_columns(values, errors, level)
        return frames.parameter_frame(fitted.table, columns)

    @cached_property
    def _measures(self) -> dict[str, float]:
        with quiet_numerics():
            return {name: float(value) for name, value in self.fitted.measures().items()}

    def fit_measures(self, measures: str | Sequence[str] | None = None) -> pd.Series:
        """Return all fit measures, or those named, under lavaan's names with `_` for `.`."""
        known = self._measures
        wanted = list(known) if measures is None else frames.measure_names(measures, known)
        return pd.Series(
            np.array([known[name] for name in wanted]),
            index=pd.Index(wanted, dtype=str),
            copy=False,
        )

    @quiet_numerics()
    def rsquare(self) -> pd.Series:
        """Return R² for each variable that the model predicts."""
        spec = self.spec
        names = [name for name in spec.observed + spec.latent if name in spec.roles.endogenous]
        parts = [
            pd.Series(standardize.r_squared(implied, names), names, name="rsquare")
            for implied in self.fitted.implied
        ]
        return frames.by_group(self.fitted.table.groups, parts)

    @quiet_numerics()
    def vcov(self) -> pd.DataFrame:
        """Return the sampling covariances of the free parameters, one for each shared label."""
        table = self.fitted.table
        names, at = table.free_names(), table.reported_parameters
        cov = self.fitted.uncertainty.covariance(np.eye(table.n_free)[at])
        return frames.square(cov, [names[i] for i in at])

    @quiet_numerics()
    def implied(self, kind: str = "cov", latent: bool = False) -> pd.DataFrame | pd.Series:
        """Return the implied "cov", "cor" or "mean" of the observed variables, or with factors."""
        kind, model = choice("kind", kind, ("cov", "cor", "mean")), self.fitted.model
        if kind == "mean":
            self._require_means()
        which = slice(1, None) if latent else model.layout.observed
        names, groups = list(model.layout.names[which]), self.fitted.implied
        if kind == "mean":
            means = [pd.Series(x.means[which], names, name="mean", copy=True) for x in groups]
            return frames.by_group(model.sample.labels, means)
        covs = [implied.cov[which, which] for implied in groups]
        parts = [frames.square(correlation(cov) if kind == "cor" else cov, names) for cov in covs]
        return frames.by_group(model.sample.labels, parts)

    def _require_means(self) -> None:
        if not self.fitted.model.defaults.meanstructure:
            raise SemError("The model has no means. Fit it with meanstructure=True.")

    @quiet_numerics()
    def residuals(self, kind: str = "raw") -> pd.DataFrame:
        """Return sample less implied covariances: "raw", "cor", "normalized" or "standardized"."""
        names = residuals.residual_names(self.fitted.model)
        parts = [frames.square(cov, names) for _, cov in self._residuals(kind)]
        return frames.by_group(self.fitted.table.groups, parts)

    @quiet_numerics()
    def mean_residuals(self, kind: str = "raw") -> pd.Series:
        """Return sample less implied means, of the same kinds as `residuals`."""
        self._require_means()
        names = list(residuals.residual_names(self.fitted.model))
        parts = [pd.Series(mean, names) for mean, _ in self._residuals(kind)]
        return frames.by_group(self.fitted.table.groups, parts)

    def _residuals(self, kind: str) -> list[tuple[Array, Array]]:
        kind = choice("kind", kind, residuals.KINDS)
        if kind == "standardized":
            require_optimum(self.fitted, "standardized residuals")
        return [residuals.residuals(self.fitted, g, kind) for g in range(len(self.fitted.implied))]

    @quiet_numerics()
    def summary(
        self,
        *,
        fit_measures: bool = True,
        standardized: bool = True,
        rsquare: bool = False,
        ci: bool = False,
        digits: int = 3,
    ) -> str:
        """Return the results as text, laid out like lavaan's, with any warnings at the top."""
        fitted = self.fitted
        lines = [*summary.heading(fitted), *warnings_block(self.warnings)]
        if fitted.testable:
            lines += summary.model_test(fitted, self._measures)
            if fit_measures:
                lines += summary.baseline_test(self._measures)
        if fit_measures and (
            fitted.testable or (self.converged and not fitted.estimator.has_saturated_model)
        ):
            lines += summary.fit_indices(self._measures)
        headings = {"est": "Estimate", "se": "Std.Err", "z": "z-value", "pvalue": "P(>|z|)"}
        if self.resamples:  # the p-value is the interval's, and not that of z
            headings = {"est": "Estimate", "se": "Std.Err", "pvalue": "P-value"}
        if ci or self.resamples:
            headings |= {"ci_lower": "ci.lower", "ci_upper": "ci.upper"}
        if standardized:
            headings |= {"std_lv": "Std.lv", "std_all": "Std.all"}
        lines += summary.errors_heading(fitted)
        estimates = self.estimates()
        if self.resamples:
            lines += [
                *bootstrap_counts(self.resamples),
                f"  {estimates.attrs['intervals']}",
            ]
        lines += parameter_sections(estimates, self.spec, headings, digits)
        if rsquare:
            lines += rsquare_block(self.rsquare())
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        fitted = self.fitted
        groups = f" in {n} groups" if (n := len(fitted.table.groups)) > 1 else ""
        parts = [f"{fitted.estimator.name}, {self.nobs} rows{groups}"]
        parts.append(f"{fitted.n_parameters} parameters")
        if fitted.testable:
            with quiet_numerics():
                test = fitted.test
            scaled = "" if test.scaling is None else "scaled "
            parts.append(f"{scaled}chisq({test.df}) = {test.scaled:.3f}")
        if not self.admissible:
            parts.append("NOT ADMISSIBLE" if self.converged else "NOT CONVERGED")
        if self.warnings:
            parts.append(f"{len(self.warnings)} warning(s)")
        return f"<Fit: {', '.join(parts)}; see .summary()>"
