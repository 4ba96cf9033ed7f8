"""Fit a model again to many samples, from the estimates that it already has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlsem.data.sample import Group, Sample
from mlsem.errors import SemError
from mlsem.estimation.admissibility import is_proper
from mlsem.estimation.constrained import descend
from mlsem.estimation.model import Model
from mlsem.estimation.objective import Objective
from mlsem.estimation.solution import ESCAPED, Solution, relative_sizes
from mlsem.estimation.solve import as_start, solve, solve_from
from mlsem.estimation.starts import Start
from mlsem.linalg import Array, Indices, Mask

_ITERATIONS = 30
_BATCH_CELLS = 30_000  # of the Hessians in one batch, which then stay in the processor's cache

Groups = tuple[Group, ...]


@dataclass(frozen=True, eq=False)
class Refits:
    """Each sample's estimates of all rows and χ², NaN if it failed, and whether it is proper."""

    values: Array
    chisq: Array
    proper: Mask

    @classmethod
    def joined(cls, parts: Sequence["Refits"]) -> "Refits":
        """Put batches end to end."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def converged(self) -> Mask:
        """Which samples have estimates."""
        return ~np.isnan(self.chisq)


@dataclass(frozen=True, eq=False)
class Refitter:
    """A model with its estimates as the start, and no more, so that it is cheap to send."""

    model: Model
    start: Start

    @classmethod
    def of(cls, solution: Solution) -> "Refitter":
        """Start from a solution."""
        return cls(replace(solution.model), as_start(solution))

    @property
    def _shares_calls(self) -> bool:
        return not (self.model.incomplete or self.model.settings.estimator.least_squares)

    @property
    def batch(self) -> int:
        """How many samples to refit at a time."""
        return (
            min(max(_BATCH_CELLS // (1 + self.model.table.n_free) ** 2, 4), 100)
            if self._shares_calls
            else 8
        )

    def _with(self, groups: Groups) -> Model:
        return replace(self.model, sample=Sample(self.model.sample.names, groups))

    def refit(self, samples: Sequence[Groups | None]) -> Refits:
        """Fit each sample; None stands for one that could not be reduced to statistics."""
        count = len(samples)
        values = np.full((count, len(self.model.table.rows)), np.nan)
        result = Refits(values, np.full(count, np.nan), np.zeros(count, bool))
        usable = {i: groups for i, groups in enumerate(samples) if groups is not None}
        if usable and self._shares_calls:
            self._together(list(usable.values()), np.array(list(usable)), result)
        for i, groups in usable.items():
            if np.isnan(result.chisq[i]):
                self._alone(groups, i, result)
        return result

    def _together(self, samples: list[Groups], places: Indices, result: Refits) -> None:
        stacked = tuple(
            Group(
                own.label,
                own.n,
                np.array([g.mean for g in groups]),
                np.array([g.cov for g in groups]),
            )
            for own, groups in zip(
                self.model.sample.groups, zip(*samples, strict=True), strict=True
            )
        )
        objective, start = Objective(self._with(stacked), self.start.means), self.start
        free = np.tile(start.free, (len(samples), 1))
        descent, _ = descend(objective, free, start.units, _ITERATIONS)
        point, sizes = (
            objective.at(descent.position),
            relative_sizes(self.model, descent.position, start.units),
        )
        good = descent.converged & (sizes.max(-1, initial=0) < ESCAPED)
        result.values[places[good]], result.chisq[places[good]] = (
            point.values[good],
            2 * point.value[good],
        )
        proper = np.all([is_proper(term.implied) for term in point.terms], axis=0)
        result.proper[places] = good & proper

    def _alone(self, groups: Groups, place: int, result: Refits) -> None:
        model = self._with(groups)
        try:
            solution = solve_from(model, self.start)
            solution = solution if solution.converged else solve(model)
        except SemError:
            return
        if solution.converged:
            result.values[place] = np.concatenate([t.implied.values for t in solution.point.terms])
            result.chisq[place], result.proper[place] = 2 * solution.point.value, solution.proper
