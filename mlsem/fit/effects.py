"""A fit's methods: effects, predictions and contrasts."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from mlsem import limits
from mlsem.arguments import choice, whole_number
from mlsem.effects.intercepts import with_intercepts
from mlsem.effects.methods import Asking
from mlsem.effects.paths import Question
from mlsem.effects.uncertainty import delta_errors, normal_draws
from mlsem.errors import SemError, warn
from mlsem.estimation.admissibility import unstable_loops
from mlsem.estimation.model import Model
from mlsem.estimation.solve import solve
from mlsem.fit.base import FitBase
from mlsem.inference.fitted import Fitted, require_optimum
from mlsem.linalg import Array, Mask
from mlsem.report.frames import wald_columns
from mlsem.resampling.bootstrap import Resamples
from mlsem.resampling.intervals import interval_columns, interval_note, spread
from mlsem.resampling.refits import Refitter
from mlsem.resampling.runner import Runner, settled_seed

_DRAWS = {"montecarlo": 10_000, "monte.carlo": 10_000, "bootstrap": 1_000}


class QuestionMethods(FitBase, Asking):
    """Effects, predictions and contrasts."""

    _answering = (*Asking._answering, "interval", "draws", "seed")

    def _typical(self) -> tuple[Model, Array]:
        return self.fitted.model, self.fitted.values

    @cached_property
    def _with_means(self) -> "QuestionMethods":
        """The fit with free intercepts, if it has none. They change no other estimate."""
        model = with_intercepts(self.fitted.model)
        if model is self.fitted.model:
            return self
        solution, shared = solve(model), [row.op != "~1" for row in model.table.rows]
        moved = solution.point.values[shared] - self.fitted.solution.point.values
        errors = self.fitted.table.fill(0 * moved, self.fitted.solution.inverse.sd)
        if not solution.converged or ((np.abs(moved) > 0.1 * errors) & (errors > 0)).any():
            return self  # another optimum: the user is asked to fit the means
        resamples = self.resamples
        if resamples is not None:
            draws = model.settings.bootstrap, resamples.seed, resamples.runner
            resamples = Resamples.draw(Refitter.of(solution), *draws)
        fitted = Fitted(solution, None if resamples is None else resamples.values)
        return QuestionMethods(fitted, self.warnings, resamples)

    def _answer(  # type: ignore[override]
        self,
        pose: Callable[[Model], Question],
        means: bool,
        *,
        level: float,
        summary: bool,
        interval: str | None = None,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        require_optimum(self.fitted, "effects or predictions")
        fit = self._with_means if means else self
        usual = "bootstrap" if fit.resamples is not None else "delta" if summary else "montecarlo"
        interval = choice("interval", usual if interval is None else interval, ("delta", *_DRAWS))
        if interval == "delta" and not (summary and draws is None and seed is None):
            raise SemError(
                "The delta method has no draws. Set interval='montecarlo' or 'bootstrap'."
            )
        question = pose(fit.fitted.model)
        estimates = fit._estimates(question)
        errors = delta_errors(fit.fitted, question)
        if interval == "delta":
            return question.labels.assign(**wald_columns(estimates, errors, level))
        answers = question.draws(fit._draws(question, interval, draws, seed))
        if fit.fitted.estimator.errors.gives_errors:
            answers[:, np.isnan(errors)] = np.nan  # not identified
        if not summary:
            return question.frame(answers)
        table = question.labels.assign(**_summary(estimates, answers, errors == 0, level))
        method = "Percentile bootstrap" if interval == "bootstrap" else "Monte Carlo"
        table.attrs["intervals"] = interval_note(method, len(answers))
        return table

    def _estimates(self, question: Question) -> Array:
        estimates, fitted = question.at(self.fitted.values[None])[0], self.fitted
        if np.isnan(estimates).any():
            groups = zip(fitted.implied, fitted.table.groups, strict=True)
            loops = [note for group in groups for note in unstable_loops(*group)]
            raise SemError(
                " ".join(loops)
                or "A variance is negative or a loop unstable, so this is undefined."
            )
        return estimates

    def _draws(
        self, question: Question, interval: str, draws: int | None, seed: int | None
    ) -> Array:
        """Return draws of every row's value."""
        if interval == "bootstrap" and self.resamples and draws is None and seed is None:
            return self.resamples.values
        count = _DRAWS[interval] if draws is None else whole_number("draws", draws, 2)
        advice = "Ask for fewer quantities or fewer draws."
        limits.check_limit(
            count * len(question.labels), limits.DRAWN_QUANTITIES, "draws of all quantities", advice
        )
        if interval == "bootstrap":
            refitter = Refitter.of(self.fitted.solution)
            resamples = Resamples.draw(refitter, count, settled_seed(seed), Runner())
            for note in resamples.notes():
                warn(note)
            return resamples.values
        if not self.fitted.estimator.errors.gives_errors:
            raise SemError("Monte Carlo draws need standard errors, and the fit has se='none'.")
        return normal_draws(self.fitted, count, np.random.default_rng(settled_seed(seed)))


def _summary(estimates: Array, draws: Array, constant: Mask, level: float) -> dict[str, Array]:
    """Give percentile intervals, and the p-values that agree with them."""
    errors = spread(draws)
    errors[constant & (errors <= 1e-12 * np.abs(estimates))] = 0
    columns = wald_columns(estimates, errors, level)
    columns |= interval_columns(estimates, draws, level)
    return columns | {"pvalue": np.where(errors > 0, columns["pvalue"], np.nan)}
