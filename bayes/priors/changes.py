"""Changes of variables' origins and units, as they act on the rows of the parameter table.

They leave the likelihood as it is. Each works in place, on the rows' values with any batch axes.
"""

from dataclasses import dataclass

import numpy as np

from bayes.priors.layout import common_layout
from mlsem.engine import Array, Indices, Mask, Model


@dataclass(frozen=True, eq=False)
class Anchor:
    """The equation `values @ weights == value`, which settles an origin or a unit."""

    weights: Array
    value: float


@dataclass(frozen=True, eq=False)
class Shift:
    """Adding `c` to some variables.

    Their `own` intercepts rise by `c`, and the `targets` of their `slopes` fall by `c · slope`.
    """

    own: Indices
    slopes: Indices
    targets: Indices

    @classmethod
    def of(cls, model: Model, variables: Mask) -> "Shift":
        """Shift the variables that are marked by group and position."""
        layout = common_layout(model)
        cells = layout.cells
        intercepts = np.zeros(layout.size, np.intp)
        intercepts[cells.row[cells.is_intercept]] = np.flatnonzero(cells.is_intercept)
        slopes = np.flatnonzero(variables[:, cells.column] & cells.is_slope)
        within = slopes % len(cells)
        own = np.flatnonzero(variables[:, cells.row] & cells.is_intercept)
        return cls(own, slopes, slopes - within + intercepts[cells.row[within]])

    def apply(self, values: Array, amount: Array | float) -> None:
        """Make the change."""
        amount = np.expand_dims(amount, -1)
        values[..., self.own] += amount
        np.subtract.at(values.T, self.targets, (values[..., self.slopes] * amount).T)

    def direction(self, values: Array) -> Array:
        """Return the rate at which it changes each row."""
        rates = np.zeros(values.shape)
        rates[..., self.own] = 1
        np.subtract.at(rates.T, self.targets, values[..., self.slopes].T)
        return rates

    def amount(self, values: Array, anchor: Anchor) -> Array:
        """Return the `c` that meets the anchor."""
        gap = anchor.value - values @ anchor.weights
        return gap / (self.direction(values) @ anchor.weights)


@dataclass(frozen=True, eq=False)
class Stretch:
    """Multiplying some factors by `t`, which multiplies each row by `t ** power`."""

    powers: Array

    @classmethod
    def of(cls, model: Model, variables: Mask) -> "Stretch":
        """Stretch the factors that are marked by group and position."""
        return cls(np.log2(common_layout(model).cells.units(np.where(variables, 2.0, 1.0))).ravel())

    def apply(self, values: Array, amount: Array | float) -> None:
        """Make the change."""
        rows = np.flatnonzero(self.powers)
        values[..., rows] *= np.expand_dims(amount, -1) ** self.powers[rows]

    def direction(self, values: Array) -> Array:
        """Return the rate at which it changes each row."""
        return self.powers * values

    def amount(self, values: Array, anchor: Anchor) -> Array:
        """Return the `t` that meets the anchor. Only an anchor on loadings makes it negative."""
        power = self.powers[np.flatnonzero(anchor.weights)[0]]
        return (anchor.value / (values @ anchor.weights)) ** (1 / power)
