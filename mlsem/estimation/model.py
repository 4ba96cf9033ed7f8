"""A parameter table joined to a sample: everything that is known before estimation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlsem.data.arrangement import Arrangement
from mlsem.data.reduction import moment_statistics
from mlsem.data.sample import Group, Sample
from mlsem.discrepancy.fiml import Fiml
from mlsem.discrepancy.least_squares import LeastSquares, least_squares
from mlsem.discrepancy.normal import Normal
from mlsem.estimation.squares import SquaresTerm
from mlsem.estimation.terms import Term
from mlsem.linalg import Array, Indices, augmented
from mlsem.options import Settings
from mlsem.spec.table import ParameterTable
from mlsem.structure.implied import Implied
from mlsem.structure.layout import Layout


@dataclass(frozen=True, eq=False)
class Model:
    """A model and its data. `dataclasses.replace` with another sample refits the same model."""

    table: ParameterTable
    layout: Layout
    sample: Sample
    settings: Settings

    @classmethod
    def of(cls, table: ParameterTable, sample: Sample, settings: Settings) -> "Model":
        """Join a table to a sample of its observed variables."""
        return cls(table, Layout(table.spec.roles, table.rows[table.span(0)]), sample, settings)

    def count(self, group: Group) -> int:
        """Return a group's weight in χ²."""
        return group.n - (self.settings.wishart or self.settings.estimator.least_squares)

    @cached_property
    def n(self) -> int:
        """The sum of the groups' weights."""
        return sum(self.count(group) for group in self.sample.groups)

    @cached_property
    def covs(self) -> tuple[Array, ...]:
        """Each group's sample covariances, with the divisor that the likelihood calls for."""
        groups = self.sample.groups
        return tuple(g.cov * (1 if g.statistics else g.n / self.count(g)) for g in groups)

    @cached_property
    def terms(self) -> tuple[Any, ...]:
        """Each group's share of the objective: all a `Term`, or all a `SquaresTerm`."""
        if self.settings.estimator.least_squares:
            pairs = zip(self.sample.groups, self.covs, strict=True)
            return tuple(SquaresTerm(self.layout, self._least_squares(*pair)) for pair in pairs)
        return tuple(
            Term(
                self.layout,
                discrepancy_of(group, self.count(group), cov),
                group.mean if self.settings.meanstructure else None,
            )
            for group, cov in zip(self.sample.groups, self.covs, strict=True)
        )

    def _least_squares(self, group: Group, cov: Array) -> LeastSquares:
        estimator, statistics = self.settings.estimator, group.statistics
        if statistics is None:
            arrangement = Arrangement(self.sample.names, {}, (), self.settings.meanstructure)
            statistics = moment_statistics(group, arrangement, estimator.needs_cases)
        return least_squares(self.count(group), statistics, cov, estimator, group.label)

    @cached_property
    def magnitude(self) -> float:
        """The size against which the objective is judged: n, unless it has the data's units."""
        if self.settings.estimator.discrepancy != "identity" or self.settings.ordered:
            return self.n
        return self.n * float(np.exp(2 * np.log(self.covs[0].diagonal()).mean()))

    @property
    def noise(self) -> float:
        """The rounding error in the objective per case, which grows with any collinearity."""
        normal = (term.discrepancy for term in self.terms if isinstance(term.discrepancy, Normal))
        inflation = max((discrepancy.inflation for discrepancy in normal), default=1.0)
        orthogonal = self.layout.orthogonal
        return 1e-15 * inflation * (orthogonal.inflation if orthogonal else 1)

    @cached_property
    def fixed(self) -> Array:
        """The value of every row that is fixed or a moment of the covariates; NaN for the rest."""
        table = self.table
        values = np.array([np.nan if row.value is None else row.value for row in table.rows])
        values = values + np.zeros((*self.covs[0].shape[:-2], 1))
        if len(self.given):
            covariates = set(table.spec.roles.covariates)
            given = np.flatnonzero(
                [r.given and r.lhs in covariates for r in table.rows[table.span(0)]]
            )
            cells = self.layout.cells[given]
            for g, (group, cov) in enumerate(zip(self.sample.groups, self.covs, strict=True)):
                moments = augmented(cov)
                moments[..., 1:, 0] = group.mean
                values[..., table.span(g).start + given] = moments[..., cells.row, cells.column]
        return values

    @property
    def given(self) -> Indices:
        """The positions in `layout` of the covariates whose moments the sample supplies."""
        return self.layout.covariates[: None if self.settings.fixed_x else 0]

    def count_moments(self, n_variables: int) -> int:
        """Count the means and covariances of that many variables, in one group."""
        return n_variables * (n_variables + 1) // 2 + self.settings.meanstructure * n_variables

    @cached_property
    def n_moments(self) -> int:
        """The number of sample moments that the model explains."""
        each = self.count_moments(self.layout.n_observed) - self.count_moments(len(self.given))
        each += sum(self.settings.n_thresholds.values()) - 2 * len(self.settings.n_thresholds)
        return each * len(self.sample.groups) - self.n_unseen

    @property
    def n_unseen(self) -> int:
        """The number of covariances whose two variables are never observed together."""
        coverages = [group.coverage for group in self.sample.groups if group.coverage is not None]
        return sum(int(np.count_nonzero(coverage == 0)) // 2 for coverage in coverages)

    @property
    def incomplete(self) -> bool:
        """Whether any row that is used lacks a value."""
        return any(group.coverage is not None for group in self.sample.groups)

    def sharing(self, other: "Model") -> "Model":
        """Reuse the discrepancies of a model of the same sample, and return this one."""
        vars(self)["terms"] = tuple(replace(term, layout=self.layout) for term in other.terms)
        return self

    def completed(self) -> "Model":
        """Return this model for complete data that have the saturated moments."""
        groups = tuple(Group(g.label, g.n, g.mean, g.cov) for g in self.sample.groups)
        return replace(self, sample=Sample(self.sample.names, groups))

    def values(self, free: Array) -> Array:
        """Return every row's value, given θ."""
        return self.table.fill(self.fixed, free)

    def implied(self, values: Array) -> list[Implied]:
        """Return each group's matrices, given every row's value."""
        spans = map(self.table.span, range(len(self.sample.groups)))
        return [Implied(self.layout, values[..., span]) for span in spans]


def discrepancy_of(group: Group, count: int, cov: Array) -> Normal | Fiml:
    """Choose the likelihood that a group's rows call for."""
    if group.coverage is None or group.cases is None:
        return Normal(count, cov)
    return Fiml(group.cases.values, group.cases.weights, cov)
