"""Diagrams, tables and reports of a posterior and of a comparison, by mlsem's own code."""

import inspect
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bayes.report import summary
from mlsem import Table
from mlsem.engine import Publishable, apa, diagram_blocks, modification_blocks, page, stated_options

if TYPE_CHECKING:
    from bayes.comparison import Comparison
    from bayes.posterior import Posterior

_PACKAGES = ("pymc", "pytensor", "arviz-stats")


class PublishingMethods(Publishable):
    """A posterior's diagrams, interval plots, tables and report."""

    def report(self, path: str | os.PathLike[str], title: str = "Posterior") -> Path:
        """Write one self-contained HTML page of the model, its fit, diagram and estimates."""
        return page.write_page(path, title, _sections(cast("Posterior", self)))


def _sections(posterior: "Posterior") -> dict[str, list[page.Block]]:
    record = posterior.record
    checks: list[page.Block] = []
    residuals: list[page.Block] = []
    for label in record.model.sample.labels:
        heading = [] if label is None else [f"Group {label}:"]
        plot = partial(posterior.plot_predictive, group=label)
        checks += [*heading, *page.plotted("Predictive checks", plot, "png")]
        plot = partial(posterior.plot_residuals, label)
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


def _diagnostics(posterior: "Posterior") -> Table:
    rows = posterior.estimates().assign(name=posterior.record.reported_names).query("sd > 0")
    rows["ess_bulk"] = rows["ess_bulk"].map("{:.0f}".format)
    headings = {"name": "Parameter", "prior": "Prior", "r_hat": "R-hat", "ess_bulk": "Bulk ESS"}
    return apa.frame_table(rows[list(headings)].rename(columns=headings), "")


def comparison_tables(comparison: "Comparison") -> list[Table]:
    """Tabulate the fit of both, and then each group's estimates."""
    both: dict[str, Any] = {"ML": comparison.fit, "Posterior": comparison.posterior}
    title = "Standardized Estimates" if comparison.standardized else "Parameter Estimates"
    rows = summary.marking_bounds(comparison.table)
    own = {"mle": "est", "mle_lower": "ci_lower", "mle_upper": "ci_upper"}
    where = [
        "" if label is None else f": {label}" for label in rows.get("group", [None] * len(rows))
    ]
    tables = [apa.measures_table(both, None)]
    for ending, part in rows.drop(columns="group", errors="ignore").groupby(where, sort=False):
        mle = part.drop(columns=[*own.values(), "diff_se", "sd_ratio"]).rename(columns=own)
        frames = {"ML": mle, "Posterior": part.drop(columns="se")}
        tables.append(apa.cautioned(apa.side_by_side(frames, f"{title}{ending}", digits=3), both))
    return tables


def comparison_report(comparison: "Comparison", path: str | os.PathLike[str]) -> Path:
    """Write one page with the MLE beside the posterior, and the posterior's plots."""
    fit, posterior = comparison.fit, comparison.posterior
    measures, *estimates = comparison_tables(comparison)
    reasons = "\n".join(
        summary.reasons(posterior.record.reported_names, comparison.table["evidence"])
    )
    sections = _sections(posterior)
    versions = sections.pop("Versions and seed")
    sections["Warnings"] = page.warning_blocks(comparison.warnings)
    sections["Fit"] = [measures]
    sections["Diagram"].insert(0, "The numbers are posterior means.")
    sections["Estimates"] = [
        f"The estimator is {fit.fitted.estimator.name}, and its factors are given "
        "the posterior's signs.",
        *estimates,
        page.Code(reasons.strip()),
        *page.plotted("Prior, posterior and MLE", comparison.plot, "png"),
        *page.plotted("Confidence and credible intervals", comparison.plot_intervals),
    ]
    sections["Modification indices"] = modification_blocks(fit)
    sections["Versions and seed"] = versions
    return page.write_page(path, "Maximum likelihood beside the posterior", sections)
