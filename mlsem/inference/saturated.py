"""The saturated model: its log-likelihood, and what the corrections to χ² need of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlsem.data.groups import make_group
from mlsem.data.sample import Group
from mlsem.discrepancy.normal import Normal, NormalPoint
from mlsem.estimation.model import Model, discrepancy_of
from mlsem.inference.influence import (
    by_sampling_unit,
    cases_of,
    saturated_directions,
    sum_of_products,
)
from mlsem.linalg import Array, augmented, inverse_and_logdet, submatrix
from mlsem.structure.directions import Directions


@dataclass(frozen=True, eq=False)
class SaturatedGroup:
    """One group's likelihood at its saturated moments, in `saturated_directions`."""

    group: Group
    point: NormalPoint
    directions: Directions

    def _scores(self, rows: slice) -> Array:
        return self.point.scores(self.directions, cases_of(self.group).values[rows])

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
        return sum_of_products(self.group, self._scores, len(self.directions))

    @cached_property
    def completed_trace(self) -> float:
        """`tr(Wc Γ)`: the covariance of the moments, in the metric of complete data."""
        return float(((self.bread @ self.meat) * self.bread).sum(1) @ self.complete_information)

    @property
    def effective_parameters(self) -> float:
        """`tr(bread · meat)`, over the moments that are observed."""
        if self.group.coverage is None:
            runs = by_sampling_unit(self.group, self._scores, len(self.directions))
            squares = sum(np.einsum("ij,ij->j", scores, scores) for scores in runs)
            return float((squares / self.complete_information).sum())
        if self.group.coverage.all():
            return float(np.vdot(self.bread, self.meat))
        return float(np.vdot(np.linalg.pinv(self.information, 1e-6, hermitian=True), self.meat))


class Saturated:
    """The saturated model of a sample. Models with the same covariates can share one."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def groups(self) -> list[SaturatedGroup]:
        """Each group's part."""
        model, result = self._model, []
        for group, term, cov in zip(model.sample.groups, model.terms, model.covs, strict=True):
            moments = augmented(cov)
            point = term.discrepancy.at(moments)
            result.append(SaturatedGroup(group, point, saturated_directions(model, moments)))
        return result

    @cached_property
    def effective_parameters(self) -> float:
        """`tr(bread · meat)`, summed over the groups."""
        return sum(group.effective_parameters for group in self.groups)

    @cached_property
    def logliks(self) -> list[Array]:
        """Each group's log-likelihood, given its covariates if those are fixed."""
        model, result = self._model, []
        for group, term, cov in zip(model.sample.groups, model.terms, model.covs, strict=True):
            each = term.discrepancy.saturated_loglik
            if len(model.given) and model.settings.missing != "ml.x":
                each = each - Normal(group.n, submatrix(cov, model.given - 1)).saturated_loglik
            elif len(model.given):
                each = each - self._covariates_loglik(group)
            result.append(group.n * each)
        return result

    def _covariates_loglik(self, group: Group) -> Array:
        given, cases = self._model.given - 1, cases_of(group)
        names = [self._model.sample.names[j] for j in given]
        alone = make_group(group.label, names, cases.values[:, given], cases.positions, cases.weights)
        return discrepancy_of(alone, group.n, alone.cov).saturated_loglik
