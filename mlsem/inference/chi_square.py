"""The test of a model against the saturated one, and its corrections for non-normal data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from mlsem.data.sample import Group
from mlsem.estimation.model import Model
from mlsem.estimation.squares import SquaresPoint
from mlsem.estimation.terms import TermPoint
from mlsem.inference.influence import by_sampling_unit, moment_scores, saturated_directions
from mlsem.inference.saturated import Saturated
from mlsem.inference.uncertainty import Sandwich
from mlsem.linalg import Array


@dataclass(frozen=True)
class ChiSquare:
    """A statistic, or a batch of them. Corrected, it is `statistic / scaling + shift`."""

    statistic: Any
    df: int
    scaling: float | None = None
    shift: float = 0.0
    is_chi_square: bool = True  # whether the plain statistic has a p-value, at least if normal

    @property
    def scaled(self) -> Any:
        """The corrected statistic."""
        if self.scaling is None or not self.df:
            return self.statistic
        return self.statistic / self.scaling + self.shift

    @property
    def pvalue(self) -> Any:
        """The p-value of the corrected statistic."""
        return self.plain_pvalue if self.scaling is None else upper_tail(self.scaled, self.df)

    @property
    def plain_pvalue(self) -> Any:
        """The p-value of the plain statistic."""
        return upper_tail(self.statistic, self.df * self.is_chi_square)

    @property
    def mean_scaling(self) -> float:
        """The plain statistic's expectation under a true model, for each degree of freedom."""
        if self.scaling is None or not self.df:
            return 1.0
        return self.scaling * (1 - self.shift / self.df)

    def mean_adjusted(self, trace: float) -> "ChiSquare":
        """Scale to the mean of χ², given `tr(UΓ)` (Satorra and Bentler 1994)."""
        return replace(self, scaling=trace / self.df if self.df and trace > 0 else np.nan)

    def shifted(self, trace: float, trace_of_square: float) -> "ChiSquare":
        """Scale and shift to the mean and variance of χ² (Asparouhov and Muthén 2010)."""
        if not (self.df and trace_of_square > 0):
            return replace(self, scaling=np.nan)
        scaling = float(np.sqrt(trace_of_square / self.df))
        return replace(self, scaling=scaling, shift=self.df - trace / scaling)


def upper_tail(statistic: Any, df: float) -> Any:
    """Return the p-value of χ²; NaN with no degrees of freedom."""
    return special.chdtrc(df, np.maximum(statistic, 0)) if df > 0 else statistic * np.nan


def corrected(test: ChiSquare, sandwich: Sandwich, saturated: Saturated) -> ChiSquare:
    """Apply the correction that the estimator calls for."""
    estimator = sandwich.solution.model.settings.estimator
    if not estimator.scales_test:
        return replace(test, is_chi_square=estimator.test != "unscaled")
    rule = estimator.test
    test = replace(test, is_chi_square=not estimator.least_squares)
    if not sandwich.solution.converged:
        return replace(test, scaling=np.nan)
    if rule == "yuan.bentler.mplus":
        return test.mean_adjusted(saturated.effective_parameters - effective_parameters(sandwich))
    trace, trace_of_square = _traces(sandwich, squared=rule == "scaled.shifted")
    return (
        test.shifted(trace, trace_of_square)
        if rule == "scaled.shifted"
        else test.mean_adjusted(trace)
    )


def effective_parameters(sandwich: Sandwich) -> float:
    """Return `tr(bread · meat)`, which is the number of parameters if the data are normal."""
    return float((sandwich.bread.matrix * sandwich.meat(on_moments=False)).sum())


def _traces(sandwich: Sandwich, squared: bool) -> tuple[float, float]:
    """Return `tr(UΓ)` and, if asked, `tr(UΓUΓ)`.

    With `Z` the cases' whitened moments, `S` their scores in θ and `V` the bread, `UΓ` has the
    eigenvalues of `Z Z' - S V S'`. No fourth-moment matrix is needed for the first trace.
    """
    solution = sandwich.solution
    model, bread = solution.model, solution.inverse.matrix
    explained = bread @ sandwich.meat(on_moments=True)
    trace, square = -explained.trace(), (explained * explained.T).sum()
    crossed = []
    for group, term in zip(model.sample.groups, solution.point.terms, strict=True):
        if model.settings.estimator.least_squares:
            total, total_square, cross = _statistic_sums(term)
        else:
            total, total_square, cross = _case_sums(model, group, term, squared)
        trace, square = trace + total, square + total_square
        crossed.append(cross.T @ cross)
    return float(trace), float(
        square - 2 * (bread * solution.objective.sum_matrices(crossed)).sum()
    )


def _statistic_sums(term: SquaresPoint) -> tuple[float, float, Array]:
    """Return `|Z|²`, `|Z'Z|²` and `Z'S` from the covariance of the statistics."""
    squares = term.discrepancy
    whitened = squares.whitened(squares.whitened(squares.gamma).T)
    cross = squares.n**0.5 * squares.whitened(term.covariances_with_scores)
    return float(whitened.trace()), float(np.vdot(whitened, whitened)), cross


def _case_sums(
    model: Model, group: Group, term: TermPoint, squared: bool
) -> tuple[float, float, Array]:
    """Return `|Z|²` and, if asked, `|Z'Z|²` and `Z'S`."""
    directions = saturated_directions(model, term.implied.moments)
    sd = np.sqrt(term.discrepancy.information_diagonal(directions))
    directions = replace(directions, scale=directions.scale / sd)
    moments = moment_scores(model, group, term, directions)
    scores = moment_scores(model, group, term, term.directions) if squared else None
    count, cells = len(sd), len(term.directions)

    def influence(rows: slice) -> Array:
        return moments(rows) if scores is None else np.hstack([moments(rows), scores(rows)])

    total, cross = 0.0, np.zeros((count * squared, cells))
    kept: list[Array] = []
    tall = group.n > count  # then Z'Z is the smaller of the two products
    gram = np.zeros((count, count) if squared and tall else (0, 0))
    for values in by_sampling_unit(group, influence, count + squared * cells):
        whitened = values[:, :count]
        total += float(np.einsum("ij,ij->", whitened, whitened))
        if squared:
            cross += whitened.T @ values[:, count:]
            if tall:
                gram += whitened.T @ whitened
            else:
                kept.append(whitened)
    if kept:
        stacked = np.concatenate(kept)
        gram = stacked @ stacked.T
    return total, float(np.vdot(gram, gram)), cross
