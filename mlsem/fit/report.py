"""A fit's methods: diagrams, plots, tables and the report."""

import inspect
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from mlsem.arguments import choice
from mlsem.errors import SemError
from mlsem.estimation.model import Model
from mlsem.fit import summary
from mlsem.fit.base import FitBase
from mlsem.inference.fitted import estimator_of
from mlsem.inference.residuals import KINDS, compared
from mlsem.linalg import correlation, quiet_numerics
from mlsem.report import frames, page
from mlsem.report.output import PathLike, check_output
from mlsem.report.plots import heat_maps
from mlsem.report.publishable import Publishable, diagram_blocks
from mlsem.report.results import chosen_groups, defect, parameter_name
from mlsem.report.tables.apa import frame_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mlsem.fit.result import Fit

_LARGEST = 15  # modification indices in the report
_KIND_TITLES = {"raw": "covariances", "cor": "correlations"}
_LEAST_RESIDUAL = {"raw": 0.0, "cor": 0.1}  # so that small residuals look small; else 2 for z


class PublishingMethods(Publishable, FitBase):
    """Diagrams, plots, tables and the report."""

    def heatmap(
        self,
        matrix: str = "residual",
        kind: str = "cor",
        *,
        group: Any = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw a matrix as a heat map, and return the figure.

        Parameters
        ----------
        matrix : {"residual", "sample", "implied"}
            Residuals are sample less implied values.
        kind : {"cor", "cov", "normalized", "standardized"}
            Correlations or covariances; the last two are the residuals' z values.
        group : optional
            The one group to show. By default each has a panel, all on one scale.
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        """
        matrix = choice("matrix", matrix, ("residual", "sample", "implied"))
        kind = choice("kind", kind, ("cov", *KINDS)).replace("cov", "raw")
        if matrix != "residual" and kind not in _KIND_TITLES:
            raise SemError(f"Only residuals can be {kind}. Choose kind='cor' or 'cov'.")
        labels, stacked = self.fitted.table.groups, self._matrices(matrix, kind)
        shown = {x: stacked if x is None else stacked.loc[x] for x in chosen_groups(labels, group)}
        title = f"{matrix} {_KIND_TITLES[kind]}" if kind in _KIND_TITLES else f"{kind} residuals"
        caution = f"The model {flaw}\n" if (flaw := defect(self)) else ""
        least = _LEAST_RESIDUAL.get(kind, 2.0) if matrix == "residual" else float(kind == "cor")
        return heat_maps(shown, caution + title.capitalize(), least, ax)

    @quiet_numerics()
    def _matrices(self, matrix: str, kind: str) -> pd.DataFrame:
        """Return the very matrices whose difference `residuals` gives."""
        residuals, fitted = cast("Fit", self).residuals(kind), self.fitted
        if matrix == "residual":
            return residuals
        which = 1 if matrix == "sample" else 2
        covs = [compared(fitted.model, g, x)[which] for g, x in enumerate(fitted.implied)]
        names = residuals.columns.tolist()
        parts = [frames.square(correlation(x) if kind == "cor" else x, names) for x in covs]
        return frames.by_group(fitted.table.groups, parts)

    def report(self, path: PathLike, title: str = "Structural equation model") -> Path:
        """Write one self-contained HTML page of the model, its fit, diagram and estimates.

        It also has the warnings, residuals, modification indices, versions and seed.
        """
        check_output(path, page.SUFFIXES)
        return page.write_page(path, title, _sections(cast("Fit", self)))


def _sections(fit: "Fit") -> dict[str, list[page.Block]]:
    """Return the sections of a fit's report, by heading."""
    settings, labels = fit.fitted.model.settings, fit.fitted.table.groups
    method = [*summary.heading(fit.fitted), *summary.errors_heading(fit.fitted)]
    residuals: list[page.Block] = []
    for label in labels:
        residuals += page.plotted("Residual correlations", partial(fit.heatmap, group=label))
    return {
        "Model": [
            page.Code(inspect.cleandoc(fit.spec.text)),
            stated_options(fit.fitted.model, estimated=True),
            page.Code("\n".join(method)),
        ],
        "Warnings": page.warning_blocks(fit.warnings),
        "Fit": [fit.measures_table()],
        "Diagram": diagram_blocks(fit),
        "Estimates": [fit.estimates_table(ci=True, digits=3), *_explained(fit)],
        "Residuals": residuals,
        "Modification indices": modification_blocks(fit),
        "Versions and seed": page.provenance(settings.seed),
    }


def stated_options(model: Model, estimated: bool = False) -> str:
    """State the options that the model's text does not show; if `estimated`, those of ML too."""
    settings, defaults, estimator = model.settings, model.defaults, estimator_of(model)
    values: dict[str, Any] = {}
    if estimated:
        values = {
            "estimator": estimator.option,
            "se": estimator.errors.name,
            "information": "observed" if estimator.observed_information else "expected",
            "likelihood": "wishart" if settings.wishart else None,
            "parameterization": "theta" if defaults.theta else None,
        }
    names = "growth meanstructure std_lv orthogonal effect_coding group group_label group_equal"
    names += " group_partial missing ordered ranks cluster sampling_weights"
    values |= {x: getattr(defaults if hasattr(defaults, x) else settings, x) for x in names.split()}
    shown = [f"{name}={value!r}" for name, value in values.items() if value]
    if estimator.errors.is_resampled:
        shown.append(f"bootstrap={settings.bootstrap}")
    if model.table.spec.roles.covariates:
        shown.append(f"fixed_x={defaults.fixed_x}")
    return f"Options: {', '.join(shown)}."


def _explained(fit: "Fit") -> list[page.Block]:
    rsquare = fit.rsquare()
    if rsquare.empty:
        return []
    levels = ["Group", "Variable"][-rsquare.index.nlevels :]
    return [frame_table(rsquare.rename_axis(levels).reset_index(name="R²"), "Explained Variance")]


def modification_blocks(fit: "Fit") -> list[page.Block]:
    """Tabulate the largest modification indices, or say why there are none."""
    return page.attempted(partial(_modifications, fit))


def _modifications(fit: "Fit") -> list[page.Block]:
    largest = fit.modindices().head(_LARGEST)
    if largest.empty:
        return ["No parameter can be added."]
    keys = largest[["lhs", "op", "rhs"]].itertuples(index=False)
    names = [parameter_name(*key) + " (intercept)" * (key[1] == "~1") for key in keys]
    headings = {"group": "Group", "mi": "MI", "epc": "EPC", "sepc_all": "Std. EPC"}
    frame = largest.filter(list(headings)).rename(columns=headings)
    frame.insert(0, "Parameter", names)
    note = "MI = expected drop in the unscaled χ²; EPC = expected parameter change."
    return [frame_table(frame, "Largest Modification Indices", note)]
