"""An estimator from outside the package: the multivariate t likelihood, with `ν` estimated.

A row `x` with `d = (x - μ)' Σ⁻¹ (x - μ)` has the log density
`c(ν) - log|Σ| / 2 - (ν + p) log(1 + d / ν) / 2` (Lange, Little and Taylor 1989).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from mlsem.engine import Estimator, Extra, Loss, LossPoint, inverse_and_logdet


@dataclass(frozen=True)
class Student(Estimator):
    name: str = "Student"
    supports: frozenset = Estimator.supports | {"cluster"}
    extras = (Extra("nu", start=8.0, lower=1.0, upper=200.0),)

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
        self.nu, self.is_nu = implied.extras, cells.holds_extra(0)  # shapes (..., 1) and (k,)
        self.directions = implied.directions(cells)
        self.precision, logdet = inverse_and_logdet(implied.moments)
        self.pulled, self.distances = self._pulled(values)
        nu, p = self.nu, self.p
        constant = gammaln((nu + p) / 2) - gammaln(nu / 2) - p / 2 * np.log(nu * np.pi)
        densities = constant - (nu + p) / 2 * np.log1p(self.distances / nu)
        self.value = self.n * logdet / 2 - densities.sum(-1)

    def _pulled(self, values):
        rows = np.column_stack([np.ones(len(values)), values])
        return rows @ self.precision, np.vecdot(rows @ self.precision, rows) - 1

    def reselected(self, cells):
        return StudentPoint(self.values, self.implied, cells[0])

    def _traces(self, matrix):
        return self.directions.traces(self.directions.project(matrix))

    def _weights(self, distances):
        return (self.nu + self.p) / (self.nu + distances)

    def _nu_scores(self, distances):
        nu, p = self.nu, self.p
        tails = self._weights(distances) * distances / nu - np.log1p(distances / nu)
        return (digamma((nu + p) / 2) - digamma(nu / 2) - p / nu + tails) / 2

    def gradient(self):
        spread = (self.pulled.mT * self._weights(self.distances)[..., None, :]) @ self.pulled
        in_nu = self._nu_scores(self.distances).sum(-1, keepdims=True)
        return self._traces(self.n * self.precision - spread) / 2 - in_nu * self.is_nu

    def information(self):
        nu, p, is_nu = self.nu[..., None], self.p, self.is_nu
        projected = self.directions.project(self.precision)
        traces = self._traces(self.precision)[..., None]
        products = (nu + p) * self.directions.products(projected, projected)
        in_moments = (products - traces * traces.mT) / (2 * (nu + p + 2))
        crossed = -traces * is_nu / ((nu + p) * (nu + p + 2))
        in_nu = (polygamma(1, nu / 2) - polygamma(1, (nu + p) / 2)) / 4
        in_nu -= p * (nu + p + 4) / (2 * nu * (nu + p) * (nu + p + 2))
        return self.n * (in_moments + crossed + crossed.mT + in_nu * np.outer(is_nu, is_nu))

    def scores(self, values):
        pulled, distances = self._pulled(values)
        forms = self._weights(distances)[:, None] * self.directions.quadratic_forms(pulled)
        in_nu = self._nu_scores(distances)[:, None] * self.is_nu
        return (forms - self._traces(self.precision)) / 2 + in_nu
