"""A fit's methods that refit it: the bootstrap, simulated cut-offs and profile likelihood."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mlsem.arguments import real_number, texts, whole_number
from mlsem.errors import SemError, warn
from mlsem.fit.base import FitBase
from mlsem.inference.fitted import require_optimum
from mlsem.inference.profile import profile_interval
from mlsem.inference.standardize import with_defined
from mlsem.linalg import quiet_numerics
from mlsem.report import frames
from mlsem.resampling.bootstrap import Resamples
from mlsem.resampling.refits import Refitter, main_causes
from mlsem.resampling.result import Bootstrap
from mlsem.resampling.runner import Runner, settled_seed
from mlsem.simulation.cutoffs import judged_by_cutoffs, true_model_experiment
from mlsem.spec.equalities import find_rows


class ResamplingMethods(FitBase):
    """The bootstrap, simulated cut-offs and profile likelihood."""

    def bootstrap(
        self,
        draws: int = 1000,
        seed: int | None = None,
        n_jobs: int | None = None,
        *,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Refit the model to resamples of its rows within each group, or of its whole clusters.

        Parameters
        ----------
        draws : int
            The number of resamples.
        seed : int, optional
            The same seed gives the same result, with any number of workers.
        n_jobs : int, optional
            The number of processes; -1 for all cores. joblib's `parallel_config` applies.
        progress : bool, optional
            Show a progress bar; by default in a terminal or a notebook.
        """
        require_optimum(self.fitted, "resamples")
        refitter, draws = Refitter.of(self.fitted.solution), whole_number("draws", draws, 2)
        resamples = Resamples.draw(refitter, draws, settled_seed(seed), Runner(n_jobs, progress))
        result = Bootstrap(self.fitted, resamples)
        for note in result.warnings:
            warn(note)
        return result

    @quiet_numerics()
    def cutoffs(
        self,
        replications: int = 1000,
        seed: int | None = None,
        n_jobs: int | None = None,
        *,
        alpha: float = 0.05,
        skewness: float | Mapping[str, float] | None = None,
        kurtosis: float | Mapping[str, float] | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Simulate cut-offs for χ², CFI, TLI, RMSEA and SRMR, for this model and this sample size.

        The samples come from the fitted model, lack the values that the data lack, and are fitted
        as the data were. The table has a row for each measure: the `observed` value, the samples'
        `mean`, the `cutoff` that `alpha` of them fall beyond, its Monte Carlo error, the share of
        them that fit no better than the data (`pvalue`), and whether the data `passes`.

        Parameters
        ----------
        replications : int
            The number of samples.
        seed, n_jobs, progress
            As for `bootstrap`. The seed is in the table's `attrs`.
        alpha : float
            How often a true model should fail a cut-off.
        skewness, kurtosis : float or dict, optional
            As for `simulate`. By default the samples are normal.
        """
        require_optimum(self.fitted, "cut-offs")
        count, seed = whole_number("replications", replications, 2), settled_seed(seed)
        level, runner = real_number("alpha", alpha, 0, 1), Runner(n_jobs, progress)
        experiment = true_model_experiment(self.fitted, skewness, kurtosis, seed)
        outcomes = experiment.run(count, runner).models["model"]
        if failed := np.count_nonzero(~outcomes.converged):
            warn(
                f"{failed} of {count} simulated samples could not be fitted, and are left out. "
                + main_causes(outcomes.causes)
            )
        names, columns = judged_by_cutoffs(self.fitted, outcomes, level)
        table = pd.DataFrame(columns, index=names)
        table.attrs["seed"] = seed
        return table

    @quiet_numerics()
    def profile(
        self, parameters: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Return profile-likelihood intervals: `lhs op rhs label est ci_lower ci_upper`.

        They follow the likelihood's own shape, so they suit variances and products of paths.

        Parameters
        ----------
        parameters : str or sequence of str, optional
            Labels, names of `:=` parameters, or syntax such as "visual =~ x2". By default all.
        level : float
            The confidence level.
        """
        fitted, table, level = self.fitted, self.fitted.table, frames.check_level(level)
        require_optimum(fitted, "profile intervals")
        if fitted.estimator.has_robust_tests and not fitted.estimator.errors.is_analytic:
            raise SemError(
                f"Profile intervals need {fitted.estimator.name}'s own errors. Leave se out."
            )
        defined = {d.name: len(table.rows) + k for k, d in enumerate(table.spec.definitions)}
        estimated = np.setdiff1d(table.free_rows, table.nuisance_rows)
        positions = [*estimated, *defined.values()] if parameters is None else []
        for text in texts("parameters", parameters):
            found = (
                [defined[text]]
                if text in defined
                else find_rows(text, table.rows, "profile", defined)
            )
            if text not in defined and (
                table.rows[found[0]].given or found[0] in table.nuisance_rows
            ):
                raise SemError(f"'{text}' is not a parameter of its own, so it has no profile.")
            positions += found
        names, limits = frames.parameter_names(table), []
        for position in positions:
            limits.append(ends := profile_interval(fitted, position, level))
            if not all(np.isfinite(end.value) for end in ends):
                warn(f"The data set no finite limit to {names[position]}: it is poorly identified.")
            for stuck in (end.value for end in ends if not end.found):
                warn(
                    f"The search could not take {names[position]} past {stuck:.4g}, which is given "
                    "as its limit. That is right only if it can have no value beyond."
                )
        frame = frames.parameter_frame(table, {"est": with_defined(table, fitted.values)})
        lower, upper = np.array(limits).reshape(-1, 2, 2)[..., 0].T
        return frames.chosen_rows(table, frame, positions).assign(ci_lower=lower, ci_upper=upper)
