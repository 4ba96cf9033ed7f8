"""The result of a bootstrap."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from mlsem.arguments import choice
from mlsem.errors import SemError, listing, warn
from mlsem.inference import standardize
from mlsem.inference.fitted import Fitted
from mlsem.linalg import Array, chunks, quiet_numerics
from mlsem.report import frames
from mlsem.report.text import Text, line, parameter_sections, warnings_block
from mlsem.resampling.bootstrap import Resamples, under_the_model
from mlsem.resampling.intervals import interval_columns, interval_note, spread
from mlsem.resampling.refits import main_causes

_METHODS = {"percentile": "Percentile", "perc": "Percentile", "bca": "BCa"}
_CONSTANT = 1e-12  # a spread this small beside the estimate is rounding error


class Bootstrap:
    """One set of resamples, and the intervals of every parameter from it.

    Attributes
    ----------
    n_draws, n_failed, n_inadmissible : int
        The resamples drawn; those left out for want of estimates; the improper ones, which stay.
    seed : int
        Gives these resamples again.
    warnings : tuple of str
        What was counted, in words.
    """

    def __init__(self, fitted: Fitted, resamples: Resamples) -> None:
        self.fitted, self.resamples, self.seed = fitted, resamples, resamples.seed
        self.n_draws, self.n_failed = len(resamples.refits.chisq), resamples.n_failed
        self.n_inadmissible, self.warnings = resamples.n_inadmissible, tuple(resamples.notes())

    def _standardized(self, values: Array, kind: str) -> Array:
        model = self.fitted.model
        runs = list(chunks(len(values), model.layout.size**2)) or [slice(0)]
        return np.concatenate(
            [standardize.standardize(model, model.implied(values[r]), kind) for r in runs]
        )

    def _columns(
        self, of: Callable[[Array], Array], usual: Array, method: str, level: float
    ) -> dict[str, Array]:
        """Summarise a function of the rows' values, whose `usual` errors mark what has none."""
        estimates, draws = of(self.fitted.values[None])[0], of(self.resamples.values)
        draws = np.where(np.isfinite(draws), draws, np.nan)
        errors = spread(draws)
        is_bca = _METHODS[choice("method", method, _METHODS)] == "BCa"
        jackknife = of(self.resamples.jackknife) if is_bca else None
        interval = interval_columns(estimates, draws, frames.check_level(level), jackknife)
        rows = self.fitted.table.rows
        given = np.array([row.given for row in rows] + [False] * (len(estimates) - len(rows)))
        constant = (usual == 0) & (given | ~(errors > _CONSTANT * np.abs(estimates)))
        errors = np.where(constant, 0, errors) + 0 * usual
        columns = frames.wald_columns(estimates, errors, level)
        columns["pvalue"] = np.where(errors > 0, interval["pvalue"], np.nan)
        for limit in ("ci_lower", "ci_upper"):
            columns[limit] = np.where(constant, estimates, interval[limit]) + 0 * usual
        if len(gaps := (np.isnan(draws).any(0) & np.isfinite(estimates)).nonzero()[0]):
            names = frames.parameter_names(self.fitted.table)
            found = listing(f"{names[i]} ({np.isnan(draws[:, i]).sum()})" for i in gaps)
            warn(
                f"These are undefined in some resamples, which their intervals leave out: {found}."
            )
        return columns

    def _frame(self, columns: Mapping[str, Array], method: str) -> pd.DataFrame:
        frame = frames.parameter_frame(self.fitted.table, columns)
        name = _METHODS[choice("method", method, _METHODS)]
        frame.attrs["intervals"] = interval_note(f"{name} bootstrap", len(self.resamples.values))
        return frame

    @quiet_numerics()
    def estimates(self, method: str = "percentile", level: float = 0.95) -> pd.DataFrame:
        """Return `Fit.estimates` with bootstrap errors, and "percentile" or "bca" intervals.

        A p-value is 1 less the level at which the interval reaches 0; it does not come from `z`.
        """
        fitted = self.fitted
        of = partial(standardize.with_defined, fitted.table)
        columns = self._columns(
            of, standardize.raw_errors(fitted, fitted.sandwich.plain), method, level
        )
        return self._frame(columns | standardize.usual_columns(fitted), method)

    @quiet_numerics()
    def standardized(
        self, kind: str = "all", method: str = "percentile", level: float = 0.95
    ) -> pd.DataFrame:
        """Return the standardized solution, each resample being standardized by itself."""
        fitted, kind = self.fitted, standardize.checked_kind(kind)
        usual = standardize.standardized_errors(fitted, fitted.sandwich.plain, kind)
        columns = self._columns(partial(self._standardized, kind=kind), usual, method, level)
        return self._frame(columns, method)

    @quiet_numerics()
    def draws(self, standardized: bool = False) -> pd.DataFrame:
        """Return the estimates in each usable resample, one column for each row of `estimates`."""
        table, values = self.fitted.table, self.resamples.values
        values = (
            self._standardized(values, "all")
            if standardized
            else standardize.with_defined(table, values)
        )
        return pd.DataFrame(values, columns=frames.parameter_names(table)).take(table.reported, 1)

    @quiet_numerics()
    def bollen_stine(self) -> pd.Series:
        """Test the model by resampling rows that were turned to fit it: `chisq df pvalue draws`.

        `pvalue` is the share of the usable `draws` with a larger χ² than the sample's.
        """
        test = self.fitted.test
        if not test.df:
            raise SemError("The model has no degrees of freedom, so there is nothing to test.")
        null = Resamples.draw(
            under_the_model(self.fitted), self.n_draws, self.seed, self.resamples.runner
        )
        statistics = null.refits.chisq[null.refits.converged]
        if null.n_failed:
            warn(
                f"{null.n_failed} of {self.n_draws} Bollen-Stine resamples could not be fitted. "
                + main_causes(null.refits.causes)
            )
        share = np.divide((statistics > test.statistic).sum(), len(statistics))
        values = {"chisq": test.statistic, "df": test.df, "pvalue": share, "draws": len(statistics)}
        return pd.Series(values, name="Bollen-Stine test", dtype=float)

    def summary(self, method: str = "percentile", level: float = 0.95) -> str:
        """Return the counts, the estimates and their intervals as text."""
        headings = {
            "est": "Estimate",
            "se": "Std.Err",
            "pvalue": "P-value",
            "ci_lower": "ci.lower",
            "ci_upper": "ci.upper",
        }
        frame, spec = self.estimates(method, level), self.fitted.table.spec
        lines = [f"Bootstrap, with {100 * level:g}% {method} intervals", ""]
        lines += [*bootstrap_counts(self.resamples), f"  {frame.attrs['intervals']}"]
        lines += warnings_block(self.warnings)
        return Text("\n".join([*lines, *parameter_sections(frame, spec, headings)]))

    def __repr__(self) -> str:
        counts = f"{self.n_draws} draws, {self.n_failed} failed, {self.n_inadmissible} inadmissible"
        return f"<Bootstrap: {counts}, seed {self.seed}; see .estimates() and .summary()>"


def bootstrap_counts(resamples: Resamples) -> Iterator[str]:
    """Write how many resamples were drawn, and what became of them."""
    yield line("Number of requested bootstrap draws", len(resamples.refits.chisq))
    yield line("Number of successful bootstrap draws", len(resamples.values))
    yield line("  of which inadmissible", resamples.n_inadmissible)
    yield line("Seed", resamples.seed)
