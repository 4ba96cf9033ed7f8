"""An estimator from outside the package: the multivariate t likelihood, with `ν` held at 5.

A row `x` with `d = (x - μ)' Σ⁻¹ (x - μ)` has the log density
`c - log|Σ| / 2 - (ν + p) log(1 + d / ν) / 2` (Lange, Little and Taylor 1989).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from mlsem.engine import Estimator, Loss, LossPoint, inverse_and_logdet

NU = 5.0


@dataclass(frozen=True)
class Student(Estimator):
    name: str = "Student"
    supports: frozenset = Estimator.supports | {"cluster"}

    def loss(self, model, group):
        rows = model.sample.groups[group]
        return StudentLoss(group, rows.cases.values, rows.mean, model.defaults.meanstructure)


class StudentLoss(Loss):
    def __init__(self, block, values, mean, has_means):
        self.blocks, self.values, self.mean = (block,), values, mean if has_means else None

    def centre(self, block):
        return self.mean

    def at(self, implied, cells, members=None):
        return StudentPoint(self.values, implied[0], cells[0])


class StudentPoint(LossPoint):
    """With `z = (1, x)` and its second moments `M`, `d = z' M⁻¹ z - 1` and `|M| = |Σ|`."""

    def __init__(self, values, implied, cells):
        self.values, self.implied, (self.n, self.p) = values, implied, values.shape
        self.directions = implied.directions(cells)
        self.precision, logdet = inverse_and_logdet(implied.moments)
        self.pulled, distances = self._pulled(values)
        self.weights = (NU + self.p) / (NU + distances)
        constant = gammaln((NU + self.p) / 2) - gammaln(NU / 2) - self.p / 2 * np.log(NU * np.pi)
        tails = (NU + self.p) / 2 * np.log1p(distances / NU).sum(-1)
        self.value = tails + self.n * (logdet / 2 - constant)

    def _pulled(self, values):
        rows = np.column_stack([np.ones(len(values)), values])
        return rows @ self.precision, np.vecdot(rows @ self.precision, rows) - 1

    def reselected(self, cells):
        return StudentPoint(self.values, self.implied, cells[0])

    def _traces(self, matrix):
        return self.directions.traces(self.directions.project(matrix))

    def gradient(self):
        spread = (self.pulled.mT * self.weights[..., None, :]) @ self.pulled
        return self._traces(self.n * self.precision - spread) / 2

    def information(self):
        projected, traces = self.directions.project(self.precision), self._traces(self.precision)
        products = (NU + self.p) * self.directions.products(projected, projected)
        return (
            self.n * (products - traces[..., None] * traces[..., None, :]) / (2 * (NU + self.p + 2))
        )

    def scores(self, values):
        pulled, distances = self._pulled(values)
        weights = (NU + self.p) / (NU + distances)
        forms = weights[:, None] * self.directions.quadratic_forms(pulled)
        return (forms - self._traces(self.precision)) / 2
