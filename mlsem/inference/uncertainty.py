"""The sampling covariance of the estimates, and the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mlsem.estimation.identification import Inverse, invert
from mlsem.estimation.model import Model
from mlsem.estimation.solution import Solution
from mlsem.inference.influence import assembled, likelihood_scores, moment_scores, sum_of_products
from mlsem.linalg import Array, Indices, diagonal
from mlsem.spec.elimination import Shear

_PINNED = 1e-18  # a variance this small beside its terms' is a constrained zero


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The covariance `cov` of θ, in working coordinates, which `shears` map to θ."""

    shears: Sequence[Shear]
    cov: Array
    inverse: Inverse

    def natural(self, steps: Array) -> Array:
        """Turn changes in working coordinates into changes of θ."""
        return reduce(lambda x, shear: shear.push(x), self.shears, steps)

    def working(self, gradients: Array) -> Array:
        """Turn gradients in θ into gradients in working coordinates."""
        return reduce(lambda x, shear: shear.pull(x), self.shears, gradients)

    def covariance(self, jacobian: Array) -> Array:
        """Return the covariance of functions with this Jacobian in θ; NaN if not identified."""
        working = self.working(jacobian)
        unknown = self.inverse.unidentified(working)
        return np.where(unknown | unknown[:, None], np.nan, working @ self.cov @ working.T)

    def standard_errors(self, jacobian: Array) -> Array:
        """Apply the delta method to functions with this Jacobian in θ."""
        working = self.working(jacobian)
        variances = ((working @ self.cov) * working).sum(-1)
        variances[variances < 1e4 * _PINNED * (working**2 @ diagonal(self.cov))] = 0
        return np.where(self.inverse.unidentified(working), np.nan, np.sqrt(variances))

    @cached_property
    def free_errors(self) -> Array:
        """The standard errors of θ itself."""
        if len(self.inverse.flat):
            return self.standard_errors(np.eye(len(self.cov)))
        variances = diagonal(self.natural(self.natural(self.cov).mT))
        return np.sqrt(np.where(variances < _PINNED * self.inverse.sd**2, 0, variances))


def score_products(
    model: Model, terms: Sequence[Any], places: Sequence[Indices], size: int, on_moments: bool
) -> Array:
    """Return the meat in `size` coordinates, to which `places` send each term's selected cells."""
    if model.settings.estimator.least_squares:
        return assembled([term.meat() for term in terms], places, size)
    influences = [
        moment_scores(model, group, term, term.directions)
        if on_moments
        else likelihood_scores(group, term.discrepancy, term.directions)
        for group, term in zip(model.sample.groups, terms, strict=True)
    ]
    return sum_of_products(model.sample, influences, places, size)


class Sandwich:
    """The bread and meat of a solution, each computed once and only if needed."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self._meats: dict[bool, Array] = {}

    @cached_property
    def bread(self) -> Inverse:
        """The inverse of the information that the estimator calls for."""
        solution = self.solution
        if solution.model.settings.estimator.information == "expected":
            return solution.inverse
        return invert(solution.point.hessian(), solution.tangent, solution.inverse)

    def meat(self, on_moments: bool) -> Array:
        """Return the sum of products of scores in θ, from the moments or from the likelihood."""
        if on_moments not in self._meats:
            objective, terms = self.solution.objective, self.solution.point.terms
            places = [block.index for block in objective.blocks]
            self._meats[on_moments] = score_products(
                objective.model, terms, places, objective.size, on_moments
            )
        return self._meats[on_moments]

    @cached_property
    def plain(self) -> Uncertainty:
        """The covariance that the information alone gives."""
        return Uncertainty(self.solution.shears, self.bread.matrix, self.bread)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """The covariance by the estimator's rule; NaN if there is none."""
        solution, rule = self.solution, self.solution.model.settings.estimator.se
        if rule in ("none", "bootstrap") or not solution.converged:
            cov = np.full(solution.inverse.matrix.shape, np.nan)
            return Uncertainty(solution.shears, cov, solution.inverse)
        if rule == "standard":
            return self.plain
        bread = self.bread.matrix
        return replace(self.plain, cov=bread @ self.meat(rule != "robust.huber.white") @ bread)

    def resampled(self, draws: Array) -> Uncertainty:
        """Return the covariance of these draws of θ."""
        changes = draws - draws.sum(0) / len(draws)
        changes = reduce(lambda x, shear: shear.undo(x), self.plain.shears[::-1], changes)
        return replace(self.plain, cov=changes.T @ changes / np.float64(max(len(draws) - 1, 0)))
