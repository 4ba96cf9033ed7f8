"""The data that a model is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from mlsem.data.arrangement import Statistics
from mlsem.data.codings import Design
from mlsem.data.ranks import rank_influence
from mlsem.linalg import Array, Indices, submatrix


@dataclass(frozen=True, eq=False)
class Cases:
    """One group's rows: our own copy, centred on the group's mean, with NaN where missing.

    `positions` are their places in the input. `weights` average 1, and `clusters` count from 0.
    """

    values: Array
    positions: Indices
    weights: Array | None = None
    clusters: Indices | None = None


@dataclass(frozen=True, eq=False)
class Group:
    """One group's saturated ML moments (divisor `n`), which may have a leading batch axis.

    `label` is None when there are no groups, and `cases` when the input was summary statistics.
    With incomplete rows, `coverage` is the share of rows that hold each pair of variables, and
    the moments are only rough unless `saturated`. With ordinal variables the moments are
    those of the latent responses, and `statistics` are what is fitted.
    """

    label: Any
    n: int
    mean: Array
    cov: Array
    cases: Cases | None = None
    coverage: Array | None = None
    saturated: bool = True
    statistics: Statistics | None = None

    @cached_property
    def rank_influence(self) -> Array:
        """Each case's influence on `cov`, if the cases are standardized ranks."""
        assert self.cases is not None
        return rank_influence(self.cases.values)

    def only(self, variables: Indices) -> "Group":
        """Keep some variables' moments, and their rows if those are incomplete."""
        mean, cov = self.mean[..., variables], submatrix(self.cov, variables)
        if self.coverage is None or self.cases is None:
            return Group(self.label, self.n, mean, cov)
        cases = replace(self.cases, values=self.cases.values[:, variables])
        return replace(
            self, mean=mean, cov=cov, cases=cases, coverage=submatrix(self.coverage, variables)
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """The groups, over the variables `names`. `index` is the input's, dropped rows included.

    `categories` lists each ordinal variable's values, in the order of their codes. `design` has
    the knots and levels behind the columns of regression terms.
    """

    names: tuple[str, ...]
    groups: tuple[Group, ...]
    index: pd.Index | None = None
    notes: tuple[str, ...] = ()
    is_correlation: bool = False
    categories: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    design: Design | None = None

    @property
    def n(self) -> int:
        """The number of rows used."""
        return sum(group.n for group in self.groups)

    @property
    def has_means(self) -> bool:
        """Whether the means are known: covariances that come alone leave zeros in their place."""
        return self.index is not None or any(group.mean.any() for group in self.groups)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The groups' values, or `(None,)`."""
        return tuple(group.label for group in self.groups)
