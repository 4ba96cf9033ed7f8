"""A parameter table joined to a sample: everything that is known before estimation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from mlsem.data.reduction import Reduction
from mlsem.data.sample import Group, Sample
from mlsem.linalg import Array, Indices, augmented
from mlsem.losses.base import Loss
from mlsem.options import Settings
from mlsem.spec.defaults import Defaults
from mlsem.spec.table import ParameterTable
from mlsem.structure.implied import Implied
from mlsem.structure.layout import Layout


class Criterion(ABC):
    """The part of an estimator that the search needs: what to minimise.

    Attributes
    ----------
    reduction : type
        How a group's rows become the statistics that the loss reads.
    has_saturated_model : bool
        Whether the loss is half a χ², which is zero if the model fits exactly.
    """

    reduction: ClassVar[type[Reduction]] = Reduction
    has_saturated_model: ClassVar[bool] = False

    @abstractmethod
    def loss(self, model: "Model", group: int) -> Loss:
        """Return one group's share of the objective."""

    def sample_size(self, group: Group) -> int:
        """Return the number of rows that a group counts for."""
        return group.n

    def magnitude(self, model: "Model") -> float:
        """Return the size against which the objective is judged: `n`, unless it has units."""
        return model.n

    def approximation(self, model: "Model") -> "Model | None":
        """Return a model that is far cheaper to search, and whose minima lie close by, if any."""
        return None


@dataclass(eq=False)
class Model:
    """A model and its data. `dataclasses.replace` with another sample refits the same model."""

    table: ParameterTable
    layout: Layout
    sample: Sample
    settings: Settings
    estimator: Criterion

    @classmethod
    def of(
        cls, table: ParameterTable, sample: Sample, settings: Settings, estimator: Criterion
    ) -> "Model":
        """Join a table to a sample of its observed variables."""
        layout = Layout(table.spec.roles, table.rows[table.span(0)])
        return cls(table, layout, sample, settings, estimator)

    def with_table(self, table: ParameterTable) -> "Model":
        """Return another model of the same sample, by the same estimator."""
        return Model.of(table, self.sample, self.settings, self.estimator)

    @property
    def defaults(self) -> Defaults:
        """The rules by which the table was completed."""
        return self.table.defaults

    def count(self, group: Group) -> int:
        """Return a group's weight in χ²."""
        return self.estimator.sample_size(group)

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
    def losses(self) -> tuple[Loss, ...]:
        """Each group's share of the objective."""
        return tuple(self.estimator.loss(self, g) for g in range(len(self.sample.groups)))

    @cached_property
    def magnitude(self) -> float:
        """The size against which the objective is judged."""
        return self.estimator.magnitude(self)

    @property
    def noise(self) -> float:
        """The rounding error in the objective per case, which grows with any collinearity."""
        inflation, orthogonal = max(loss.inflation for loss in self.losses), self.layout.orthogonal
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
        return self.layout.covariates if self.defaults.fixed_x else np.zeros(0, np.intp)

    def count_moments(self, n_variables: int) -> int:
        """Count the means and covariances of that many variables, in one group."""
        n_means = n_variables if self.defaults.meanstructure else 0
        return n_means + n_variables * (n_variables + 1) // 2

    @cached_property
    def n_moments(self) -> int:
        """The number of sample moments that the model explains."""
        each = self.count_moments(self.layout.n_observed) - self.count_moments(len(self.given))
        # An ordinal variable has thresholds in the place of a mean and a variance.
        each += sum(count - 2 for count in self.defaults.n_thresholds.values())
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
        """Reuse the losses of a model of the same sample and estimator, and return this one."""
        self.losses = other.losses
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
