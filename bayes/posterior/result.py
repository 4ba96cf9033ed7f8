"""The result of sampling. Its tables are built when asked for."""

import inspect
import os
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes.analysis import predictive, quantities
from bayes.analysis.measures import MEASURES, Measures
from bayes.analysis.scores import factor_scores
from bayes.chains.diagnostics import Diagnostics
from bayes.chains.draws import Draws
from bayes.posterior.effects import PosteriorEffects
from bayes.report import plots, summary
from mlsem import SemError, Spec, Table
from mlsem.engine import (
    Array,
    TablesAndFigures,
    apa,
    choice,
    chosen_groups,
    correlation,
    diagram_blocks,
    frames,
    heat_maps,
    listing,
    page,
    quiet_numerics,
    reported_columns,
    residual_names,
    several,
    stated_options,
    submatrix,
    suggestion,
    text,
    whole_number,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_REPLICATES = 1000
_PACKAGES = ("pymc", "pytensor", "arviz-stats")


class Posterior(TablesAndFigures, PosteriorEffects):
    """A sampled posterior, as `cfa`, `sem` and `growth` return it.

    Attributes
    ----------
    warnings : tuple of str
        Every reason not to take the result at face value.
    record : Draws
        The draws as arrays. It is not a public name.
    """

    def __init__(self, record: Draws, warnings: Sequence[str]) -> None:
        self.record, self.warnings = record, tuple(warnings)
        self._table, self._measures = record.model.table, Measures(record)

    @property
    def spec(self) -> Spec:
        """The model."""
        return self._table.spec

    @property
    def converged(self) -> bool:
        """Whether each R-hat is at most 1.01, each bulk ESS at least 1,000, and no mode missed."""
        return self.record.diagnostics.mixed and not self.record.modes

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.record.model.sample.n

    @property
    def pymc_model(self) -> Any:
        """The `pm.Model` that was sampled."""
        return self.record.density.model

    @cached_property
    def idata(self) -> Any:
        """The draws for ArviZ, with the sampler's statistics and each case's log-likelihood."""
        from bayes.report.idata import to_idata

        with quiet_numerics():
            return to_idata(self.record, self._measures.casewise)

    @quiet_numerics()
    def draws(self, standardized: bool = False) -> pd.DataFrame:
        """Return a row for each draw, and a column for each row of `estimates`."""
        record = self.record
        values = quantities.standardized(record, "all") if standardized else record.values
        return pd.DataFrame(values, record.index, record.names).take(self._table.reported, axis=1)

    @quiet_numerics()
    def prior_draws(self, draws: int = 1000) -> pd.DataFrame:
        """Return independent draws from the prior, with the columns of `draws`."""
        record = self.record
        free = record.problem.prior_draws(whole_number("draws", draws, 1), record.rng("prior"))
        frame = pd.DataFrame(record.problem.values(free), columns=record.names)
        return frame.take(self._table.reported, axis=1)

    def _frame(self, values: Array, diagnostics: Diagnostics, level: float) -> pd.DataFrame:
        columns = {
            **quantities.summarized(values, level),
            "r_hat": diagnostics.r_hat.copy(),
            "ess_bulk": diagnostics.ess_bulk.copy(),
            "prior": self.record.problem.prior_texts() + [""] * len(self.spec.definitions),
        }
        return frames.parameter_frame(self._table, columns)

    @quiet_numerics()
    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        """Return every parameter's mean, SD, equal-tailed interval, diagnostics and prior."""
        return self._frame(self.record.values, self.record.diagnostics, level)

    @quiet_numerics()
    def standardized(self, kind: str = "all", level: float = 0.95) -> pd.DataFrame:
        """Return the same for the solution standardized draw by draw: "all", "lv" or "nox"."""
        values = quantities.standardized(self.record, kind)
        return self._frame(values, Diagnostics.of(self.record.by_chain(values)), level)

    @quiet_numerics()
    def rsquare(self, level: float = 0.95) -> pd.DataFrame:
        """Return the mean, SD and interval of R² for each variable that the model predicts."""
        spec = self.spec
        names = [name for name in spec.observed + spec.latent if name in spec.roles.endogenous]
        groups = quantities.r_squared(self.record, names)
        parts = [pd.DataFrame(quantities.summarized(x, level), names) for x in groups]
        return frames.by_group(self._table.groups, parts)

    @quiet_numerics()
    def fit_measures(self, measures: str | Sequence[str] | None = None) -> pd.Series:
        """Compute all fit measures, or only those named. WAIC and LOO need the raw data."""
        if self.record.problem.prior_only:
            raise SemError("These are draws from the prior, which have no fit to measure.")
        wanted = list(MEASURES) if measures is None else [str(x).lower() for x in several(measures)]
        for name in wanted:
            if name not in MEASURES:
                raise SemError(f"There is no measure '{name}'.{suggestion(name, MEASURES)}")
        return pd.Series({name: getattr(self._measures, name) for name in wanted}, dtype=float)

    @quiet_numerics()
    def pointwise_loo(self) -> pd.DataFrame:
        """Return each case's `elpd` and `pareto_k`, by its position in the data."""
        if (loo := self._measures.loo) is None:
            raise SemError("LOO needs the raw data, and not too many rows times draws.")
        groups = self.record.model.sample.groups
        positions = np.concatenate([g.cases.positions for g in groups if g.cases])
        columns = {"elpd": loo.elpd_i.values, "pareto_k": loo.pareto_k.values}
        return pd.DataFrame(columns, positions).sort_index()

    @quiet_numerics()
    def scores(
        self, data: pd.DataFrame | None = None, level: float = 0.95, *, group: str | None = None
    ) -> pd.DataFrame:
        """Return each row's factors `f`, with `f_sd`, `f_lower` and `f_upper`, on its index.

        `group` names the column of `data` that holds the groups, if it is not the fitted one.
        """
        return factor_scores(self.record, data, level, group)

    def _replicates(self, group: int, count: int, prior: bool) -> Array:
        record, count = self.record, whole_number("draws", count, 1)
        rng = record.rng(f"predictive {group}")
        free = (
            record.problem.form.to_original(record.problem.prior_draws(count, record.rng("prior")))
            if prior
            else record.thinned(count)
        )
        rows = np.array(list(predictive.replicates(record.model, group, free, rng)))
        return rows + record.model.sample.groups[group].mean

    @quiet_numerics()
    def predictive(self, draws: int = 100, prior: bool = False) -> pd.DataFrame:
        """Simulate data sets from the posterior or the `prior`, indexed by draw and row.

        The cases are new, but keep the fixed covariates of the rows whose labels they bear.
        """
        sample, parts = self.record.model.sample, []
        for g, group in enumerate(sample.groups):
            rows = self._replicates(g, draws, prior)
            labels = pd.RangeIndex(group.n)
            if group.cases is not None and sample.index is not None:
                labels = sample.index[group.cases.positions].to_flat_index()
            index = pd.MultiIndex.from_product([range(len(rows)), labels], names=["draw", "row"])
            parts.append(pd.DataFrame(np.concatenate(list(rows)), index, list(sample.names)))
        if sample.labels[0] is None:
            return parts[0]
        return pd.concat(parts, keys=list(sample.labels), names=["group"])

    def _residuals(self, group: int, kind: str) -> Array:
        record, is_raw = self.record, choice("kind", kind, ("raw", "cor")) == "raw"
        free, rng = record.thinned(_REPLICATES), record.rng(f"residuals {group}")
        seen, copies = predictive.covariance_checks(record.model, group, free, rng)
        residuals = seen - copies if is_raw else correlation(seen) - correlation(copies)
        return submatrix(residuals, reported_columns(record.model, group))

    @quiet_numerics()
    def residuals(self, kind: str = "raw") -> pd.DataFrame:
        """Return observed less replicated covariances ("raw") or correlations ("cor")."""
        labels, names = self._table.groups, residual_names(self.record.model, 0)
        parts = [frames.square(self._residuals(g, kind).mean(0), names) for g in range(len(labels))]
        return frames.by_group(labels, parts)

    @quiet_numerics()
    def residual_checks(self, kind: str = "cor", level: float = 0.95) -> pd.DataFrame:
        """Return those residuals pair by pair, with intervals and predictive p-values."""
        names, parts = np.array(residual_names(self.record.model, 0)), []
        with_variances = choice("kind", kind, ("raw", "cor")) == "raw"
        i, j = np.triu_indices(len(names), 0 if with_variances else 1)
        for g in range(len(self._table.groups)):
            values = self._residuals(g, kind)[:, i, j]
            columns = quantities.summarized(values, level)
            ppp = np.where(
                columns["sd"] > 1e-10 * np.abs(values).max(), (values < 0).mean(0), np.nan
            )
            parts.append(pd.DataFrame({"lhs": names[i], "rhs": names[j], **columns, "ppp": ppp}))
        return frames.by_group(self._table.groups, parts)

    def _groups(self, label: object) -> list[int]:
        labels = self._table.groups
        return [labels.index(each) for each in chosen_groups(labels, label)]

    @quiet_numerics()
    def plot_predictive(
        self,
        draws: int = 50,
        prior: bool = False,
        group: object = None,
        *,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Plot each item's distribution over those of replicated data. Return the figure."""
        model, (g, *others) = self.record.model, self._groups(group)
        if others:
            raise SemError(f"Choose a group to plot: {listing(self._table.groups)}.")
        own = model.sample.groups[g]
        if own.cases is None:
            raise SemError("Predictive checks by item need the raw data, not sample_cov.")
        items = np.setdiff1d(np.arange(len(own.mean)), model.layout_of(g).given - 1)
        names, seen = [model.sample.names[i] for i in items], own.cases.values + own.mean
        return plots.predictive_checks(
            names, seen[:, items], self._replicates(g, draws, prior)[..., items], ax
        )

    @quiet_numerics()
    def plot_residuals(self, group: object = None, ax: "Axes | None" = None) -> "Figure":
        """Plot the predictive residual correlations as a heat map. Return the figure.

        By default each group has a panel.
        """
        labels, names = self._table.groups, residual_names(self.record.model, 0)
        matrices = {
            labels[g]: frames.square(self._residuals(g, "cor").mean(0), names)
            for g in self._groups(group)
        }
        return heat_maps(matrices, "Observed less predicted\ncorrelations", 0.1, ax)

    def plot_scores(
        self,
        factor: str | None = None,
        data: pd.DataFrame | None = None,
        ax: "Axes | None" = None,
        *,
        level: float = 0.95,
    ) -> "Figure":
        """Plot each person's score on a factor, by default the first. Return the figure."""
        if factor is not None and factor not in self.spec.latent:
            raise SemError(f"There is no factor '{factor}'.{suggestion(factor, self.spec.latent)}")
        return plots.score_intervals(self.scores(data, level), factor or self.spec.latent[0], ax)

    @quiet_numerics()
    def summary(
        self,
        *,
        fit_measures: bool = True,
        standardized: bool = True,
        rsquare: bool = False,
        digits: int = 3,
    ) -> str:
        """Return the results as text, with any warnings at the top."""
        lines = [*summary.heading(self.record), *text.warnings_block(self.warnings)]
        if fit_measures and not self.record.problem.prior_only:
            lines += summary.measures("Fit", self.fit_measures())
        frame = self.estimates()
        headings = {"est": "Estimate", "sd": "Post.SD", "ci_lower": "2.5%", "ci_upper": "97.5%"}
        if standardized:
            frame["std_all"] = self.draws(standardized=True).to_numpy().mean(0)
            headings["std_all"] = "Std.all"
        headings |= {"r_hat": "Rhat", "ess_bulk": "ESS", "prior": "Prior"}
        lines += summary.parameters(frame, self.spec, headings, digits)
        if rsquare:
            lines += text.rsquare_block(self.rsquare()["est"])
        return text.Text("\n".join(lines))

    def report(self, path: str | os.PathLike[str], title: str = "Posterior") -> Path:
        """Write one self-contained HTML page of the model, its fit, diagram and estimates."""
        return page.write_page(path, title, page_sections(self))

    def __repr__(self) -> str:
        parts = [
            f"{self.nobs} rows",
            f"{self._measures.npar} parameters",
            f"{len(self.record)} draws",
        ]
        parts += [f"{len(self.warnings)} warning(s)"] if self.warnings else []
        return f"<Posterior: {', '.join(parts)}; see .summary()>"


def page_sections(posterior: Posterior) -> dict[str, list[page.Element]]:
    """Return the blocks of a posterior's report, by heading."""
    record = posterior.record
    checks: list[page.Element] = []
    residuals: list[page.Element] = []
    for label in record.model.sample.labels:
        heading = [] if label is None else [f"Group {label}:"]
        plot = partial(posterior.plot_predictive, group=label)
        checks += [*heading, *page.plotted("Predictive checks", plot, "png")]
        plot = partial(posterior.plot_residuals, group=label)
        residuals += [*heading, *page.plotted("Predictive residual correlations", plot)]
    return {
        "Model": [
            page.Code(inspect.cleandoc(posterior.spec.text)),
            stated_options(record.model),
            page.Code("\n".join(summary.heading(record))),
        ],
        "Warnings": page.warning_blocks(posterior.warnings),
        "Fit": page.attempted(lambda: [posterior.measures_table()]),
        "Diagram": diagram_blocks(posterior),
        "Estimates": [posterior.estimates_table(digits=3)],
        "Priors and diagnostics": [_diagnostics(posterior)],
        "Predictive checks": checks,
        "Residuals": residuals,
        "Versions and seed": page.provenance(record.seed, _PACKAGES),
    }


def _diagnostics(posterior: Posterior) -> Table:
    rows = posterior.estimates().assign(name=posterior.record.reported_names).query("sd > 0")
    rows["ess_bulk"] = rows["ess_bulk"].map("{:.0f}".format)
    headings = {"name": "Parameter", "prior": "Prior", "r_hat": "R-hat", "ess_bulk": "Bulk ESS"}
    return apa.frame_table(rows[list(headings)].rename(columns=headings), "")
