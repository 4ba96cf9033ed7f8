"""A fit's methods that refit it: the bootstrap and profile likelihood."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlsem.analysis.standardize import with_defined
from mlsem.errors import SemError, listing, warn
from mlsem.inference.score import require_optimum
from mlsem.linalg import quiet_numerics
from mlsem.options import several, whole_number
from mlsem.report import frames
from mlsem.result.base import FitBase
from mlsem.result.bootstrap import Bootstrap
from mlsem.spec.equalities import find_rows
from mlsem.studies.bootstrap import Resamples
from mlsem.studies.profile import profile_interval
from mlsem.studies.refitting import Refitter
from mlsem.studies.runner import settled_seed


class ResamplingMethods(FitBase):
    """The bootstrap and profile likelihood."""

    def bootstrap(
        self, draws: int = 1000, seed: int | None = None, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit the model to resamples of its rows, or of its clusters, within each group.

        Parameters
        ----------
        draws : int
            The number of resamples.
        seed : int, optional
            The same seed gives the same result, with any number of workers.
        n_jobs : int, optional
            The number of processes; -1 for all cores. joblib's `parallel_config` applies.
        """
        require_optimum(self.fitted, "resamples")
        refitter, draws = Refitter.of(self.fitted.solution), whole_number("draws", draws, 2)
        result = Bootstrap(self.fitted, Resamples.draw(refitter, draws, settled_seed(seed), n_jobs))
        for note in result.warnings:
            warn(note)
        return result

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
        settings = fitted.model.settings
        if settings.estimator.se in ("none", "bootstrap") and settings.estimator.test != "standard":
            raise SemError(
                f"Profile intervals need {settings.estimator.name}'s own errors. Leave se out."
            )
        defined = {d.name: len(table.rows) + k for k, d in enumerate(table.spec.definitions)}
        positions = [*table.free_rows, *defined.values()] if parameters is None else []
        for text in several(parameters):
            positions += (
                [defined[text]]
                if text in defined
                else find_rows(text, table.rows, "profile", defined)
            )
        limits = np.array([profile_interval(fitted, i, level) for i in positions]).reshape(-1, 2)
        names = frames.parameter_names(table)
        if open_ended := [
            names[i] for i, x in zip(positions, limits, strict=True) if not np.isfinite(x).all()
        ]:
            warn(f"The data set no finite limit to {listing(open_ended)}: it is poorly identified.")
        frame = frames.parameter_frame(table, {"est": with_defined(table, fitted.values)}).iloc[
            positions
        ]
        return frame.assign(ci_lower=limits[:, 0], ci_upper=limits[:, 1])
