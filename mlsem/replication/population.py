"""A population: a model with a value for every parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlsem import limits
from mlsem.arguments import several, whole_number
from mlsem.data.ordinal import Categories
from mlsem.errors import SemError, listing
from mlsem.estimation.solution import Solution
from mlsem.linalg import Array
from mlsem.structure.implied import Implied
from mlsem.structure.layout import Layout

Size = int | Sequence[int] | Mapping[Any, int]  # in all, or in each group


@dataclass(frozen=True, eq=False)
class Stratum:
    """One group of a population. `means` are those of all variables, as in the layout."""

    label: Any
    weight: int
    implied: Implied
    means: Array


@dataclass(frozen=True, eq=False)
class Population:
    """The groups, the ordinal items' `categories`, and the factors of each of the `products`."""

    strata: tuple[Stratum, ...]
    categories: Categories = field(default_factory=dict)
    products: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def layout(self) -> Layout:
        """The variables, and the cells of the parameters."""
        return self.strata[0].implied.layout

    @property
    def names(self) -> tuple[str, ...]:
        """The observed variables, products included."""
        return self.layout.names[self.layout.observed]

    @property
    def labels(self) -> tuple[Any, ...]:
        """The groups' values, or `(None,)`."""
        return tuple(stratum.label for stratum in self.strata)

    def sizes(self, n: Size) -> tuple[int, ...]:
        """Return each group's number of rows. A total is split by the groups' weights."""
        counts = counts_in(n)
        if isinstance(n, Mapping) and self.labels != (None,):
            if set(n) != set(self.labels):
                raise SemError(f"n needs one entry for each of the groups {listing(self.labels)}.")
            return tuple(int(n[label]) for label in self.labels)
        if len(counts) == 1:
            ends = np.cumsum([0, *(stratum.weight for stratum in self.strata)])
            return tuple(np.diff(np.round(ends * counts[0] / ends[-1])).astype(int).tolist())
        if len(counts) != len(self.strata):
            raise SemError(f"n has {len(counts)} sizes, for {len(self.strata)} group(s).")
        return counts


def counts_in(n: Size) -> tuple[int, ...]:
    """Check the one or several counts of a size."""
    given = several(n.values() if isinstance(n, Mapping) else n) or (n,)
    counts = tuple(whole_number("n", count, 1) for count in given)
    limits.check_limit(sum(counts), limits.SIMULATED, "rows to simulate")
    return counts


def fitted_population(solution: Solution) -> Population:
    """Take a fit's estimates for the truth. The columns of its terms are plain variables."""
    model, strata = solution.model, []
    layout = model.common_layout("a simulation")
    if not model.estimator.has_saturated_model:
        raise SemError(
            "Rows are simulated from implied means and covariances, but this fit's estimator has "
            "a distribution of its own. Write the population as syntax instead."
        )
    for group, fitted in zip(model.sample.groups, solution.point.implied, strict=True):
        implied = Implied(layout, fitted.values)
        means = implied.means.copy()
        if not model.defaults.meanstructure:
            means[layout.observed] = group.mean
        strata.append(Stratum(group.label, group.n, implied, means))
    improper = ("The population is an inadmissible solution: no real one has these values.",)
    notes = () if solution.proper else improper
    return Population(tuple(strata), model.sample.categories, notes=notes)


def with_products(population: Population, products: Mapping[str, tuple[str, ...]]) -> Population:
    """Declare that some of the variables are products of others."""
    for name, factors in products.items():
        for factor in factors:
            if factor not in population.names or factor in population.categories:
                raise SemError(
                    f"The product {name} needs '{factor}' as a continuous variable of the "
                    f"population. Add it, as in '{factor} ~~ 1*{factor}'."
                )
    return replace(population, products=products)
