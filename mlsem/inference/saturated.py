"""The saturated model: its log-likelihood, and what the corrections to χ² need of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlsem.data.sample import Group
from mlsem.estimation.model import Model
from mlsem.inference.influence import (
    Influence,
    assembled,
    by_sampling_unit,
    likelihood_scores,
    saturated_directions,
    sum_of_products,
)
from mlsem.linalg import Array, Indices, augmented, inverse, inverse_and_logdet, submatrix
from mlsem.losses.fiml import Fiml
from mlsem.losses.moments import MomentLoss, discrepancy_of
from mlsem.losses.normal import Normal, NormalPoint
from mlsem.structure.directions import Directions


@dataclass(frozen=True, eq=False)
class SaturatedGroup:
    """One group's likelihood at its saturated moments, in `saturated_directions`."""

    group: Group
    point: NormalPoint
    directions: Directions
    robust: bool
    clusters: Indices  # of the group's subsample

    @property
    def scores(self) -> Influence:
        """The derivatives of each case's log-likelihood."""
        return likelihood_scores(self.group, self.point, self.directions)

    def coordinates(self, directions: Directions) -> Array:
        """Express changes of the means and covariances as combinations of the saturated ones."""
        whitened = directions.transformed(inverse(self.directions.basis))
        return whitened.entries(self.directions.u, self.directions.v)

    @cached_property
    def complete_information(self) -> Array:
        """The information if no value were missing, which is diagonal."""
        return NormalPoint.information_diagonal(self.point, self.directions)

    @cached_property
    def information(self) -> Array:
        """The observed information."""
        return self.point.hessian(self.directions)

    @cached_property
    def bread(self) -> Array:
        """The inverse of the observed information; NaN if some moment is never observed."""
        unseen = self.group.coverage is not None and not self.group.coverage.all()
        return inverse_and_logdet(self.information * (np.nan if unseen else 1))[0]

    @cached_property
    def meat(self) -> Array:
        """The sum of products of the scores."""
        meat = np.zeros((len(self.directions),) * 2)
        for scores in by_sampling_unit([self.scores], self.clusters):
            meat += scores.T @ scores
        return meat

    @cached_property
    def cov(self) -> Array:
        """The sampling covariance of the moments."""
        return self.bread @ self.meat @ self.bread if self.robust else self.bread

    @property
    def effective_parameters(self) -> float:
        """`tr(bread · meat)`, over the moments that are observed."""
        if self.group.coverage is None:
            runs = by_sampling_unit([self.scores], self.clusters)
            squares = sum(np.einsum("ij,ij->j", scores, scores) for scores in runs)
            return float((squares / self.complete_information).sum())
        if self.group.coverage.all():
            return float(np.vdot(self.bread, self.meat))
        return float(np.vdot(np.linalg.pinv(self.information, 1e-6, hermitian=True), self.meat))


class Saturated:
    """The saturated model of a sample. Models with the same covariates can share one.

    If `robust`, the moments' covariance is the sandwich, and not the inverse information.
    """

    def __init__(self, model: Model, robust: bool = False) -> None:
        self._model, self._robust = model, robust

    def _discrepancy(self, group: int) -> Normal | Fiml:
        loss = self._model.losses[group]
        assert isinstance(loss, MomentLoss)
        return loss.discrepancy

    @cached_property
    def groups(self) -> list[SaturatedGroup]:
        """Each group's part."""
        model, result = self._model, []
        for g, (group, cov) in enumerate(zip(model.sample.groups, model.covs, strict=True)):
            moments = augmented(cov)
            point = self._discrepancy(g).at(moments)
            directions = saturated_directions(model, model.layout_of(g), moments)
            clusters = model.sample.subsample_of(g).clusters
            result.append(SaturatedGroup(group, point, directions, self._robust, clusters))
        return result

    def covariance(self, weights: Sequence[Array], places: Sequence[Indices], size: int) -> Array:
        """Return the sampling covariance of `size` combinations of all groups' moments.

        Each column of `weights[g]` combines group `g`'s moments, and adds to `places[g]`.
        """
        pairs = list(zip(self.groups, weights, strict=True))
        are_independent = len(self._model.sample.subsamples) == len(pairs)
        if are_independent or not self._robust:
            return assembled([w.T @ group.cov @ w for group, w in pairs], places, size)
        influences = [group.scores.times(group.bread @ w) for group, w in pairs]
        return sum_of_products(self._model.sample, influences, places, size)

    @cached_property
    def effective_parameters(self) -> float:
        """`tr(bread · meat)`, summed over the groups."""
        return sum(group.effective_parameters for group in self.groups)

    @cached_property
    def logliks(self) -> list[Array]:
        """Each group's log-likelihood, given its covariates if those are fixed."""
        model, result = self._model, []
        for g, (group, cov) in enumerate(zip(model.sample.groups, model.covs, strict=True)):
            each = self._discrepancy(g).saturated_loglik
            if len(given := model.layout_of(g).given - 1):
                covariates = discrepancy_of(group.only(given), group.n, submatrix(cov, given))
                each = each - covariates.saturated_loglik
            result.append(group.n * each)
        return result
