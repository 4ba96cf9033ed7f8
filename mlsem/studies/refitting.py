"""Fit a model again to many samples, from the estimates that it already has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlsem.data.sample import Group, Sample
from mlsem.errors import SemError
from mlsem.estimation.admissibility import is_proper
from mlsem.estimation.constrained import descend
from mlsem.estimation.model import Model
from mlsem.estimation.newton import Descent
from mlsem.estimation.objective import Objective
from mlsem.estimation.solution import ESCAPED, Solution, relative_sizes
from mlsem.estimation.solve import as_start, solution_at, solve, solve_from
from mlsem.estimation.starts import Start
from mlsem.linalg import Array, Mask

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
        if not self._shares_calls:
            return 8
        return min(max(_BATCH_CELLS // (1 + self.model.table.n_free) ** 2, 4), 100)

    def refit(self, samples: Sequence[Groups | None]) -> Refits:
        """Fit each resample; None stands for one that could not be reduced to statistics."""
        count = len(samples)
        values = np.full((count, len(self.model.table.rows)), np.nan)
        result = Refits(values, np.full(count, np.nan), np.zeros(count, bool))
        usable = {i: groups for i, groups in enumerate(samples) if groups is not None}
        if usable and self._shares_calls:
            sizes = [group.n for group in self.model.sample.groups]
            objective, descent, _, good = self._together(list(usable.values()), sizes)
            point, places = objective.at(descent.position), np.array(list(usable))
            values[places[good]] = point.values[good]
            result.chisq[places[good]] = 2 * point.value[good]
            result.proper[places] = good & np.all([is_proper(x.implied) for x in point.terms], 0)
        for i, groups in usable.items():
            if np.isnan(result.chisq[i]) and (solution := self._alone(groups)):
                values[i] = np.concatenate([term.implied.values for term in solution.point.terms])
                result.chisq[i], result.proper[i] = 2 * solution.point.value, solution.proper
        return result

    def solutions(self, samples: Sequence[Groups | None]) -> list[Solution | None]:
        """Fit each sample as a whole, for its errors and tests; None if that finds no optimum."""
        alike: dict[tuple[int, ...], dict[int, Groups]] = {}
        for i, groups in enumerate(samples):
            if groups and self._shares_calls and all(group.coverage is None for group in groups):
                alike.setdefault(tuple(group.n for group in groups), {})[i] = groups
        found = {}
        for sizes, members in alike.items():
            _, descent, binding, good = self._together(list(members.values()), sizes)
            for k, (i, groups) in enumerate(members.items()):
                objective = Objective(self._with(groups), self.start.means)
                if good[k]:
                    found[i] = solution_at(objective, self.start, descent, binding, k)
        return [
            found.get(i) or (self._alone(groups) if groups else None)
            for i, groups in enumerate(samples)
        ]

    def _with(self, groups: Groups) -> Model:
        return replace(self.model, sample=Sample(self.model.sample.names, groups))

    def _together(
        self, samples: Sequence[Groups], sizes: Sequence[int]
    ) -> tuple[Objective, Descent, Mask, Mask]:
        """Descend in one batch. Return also what binds, and which members reached an optimum."""
        stacked = tuple(
            Group(
                each[0].label, n, np.array([g.mean for g in each]), np.array([g.cov for g in each])
            )
            for n, each in zip(sizes, zip(*samples, strict=True), strict=True)
        )
        objective, start = Objective(self._with(stacked), self.start.means), self.start
        free = np.tile(start.free, (len(samples), 1))
        descent, binding = descend(objective, free, start.units, _ITERATIONS)
        largest = relative_sizes(self.model, descent.position, start.units).max(-1, initial=0)
        return objective, descent, binding, descent.converged & (largest < ESCAPED)

    def _alone(self, groups: Groups) -> Solution | None:
        model = self._with(groups)
        try:
            solution = solve_from(model, self.start)
            solution = solution if solution.converged else solve(model)
        except SemError:
            return None
        return solution if solution.converged else None
