"""The test of a model against the saturated one, and its corrections for non-normal data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from mlsem.data.sample import Subsample
from mlsem.estimation.solution import Solution
from mlsem.estimation.squares import SquaresPoint
from mlsem.inference.influence import by_sampling_unit, moment_scores, whitened_directions
from mlsem.inference.saturated import Saturated
from mlsem.inference.uncertainty import Sandwich
from mlsem.linalg import Array, submatrix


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
    for part in model.sample.subsamples:
        if model.settings.estimator.least_squares:
            total, total_square, cross = _statistic_sums(solution.point.terms[part.groups[0]])
        else:
            total, total_square, cross = _case_sums(solution, part, squared)
        places = np.concatenate([solution.objective.blocks[g].index for g in part.groups])
        trace += total
        square += total_square - 2 * np.vdot(submatrix(bread, places), cross.T @ cross)
    return float(trace), float(square)


def _statistic_sums(term: SquaresPoint) -> tuple[float, float, Array]:
    """Return `|Z|²`, `|Z'Z|²` and `Z'S` from the covariance of the statistics."""
    squares = term.discrepancy
    whitened = squares.whitened(squares.whitened(squares.gamma).T)
    cross = squares.n**0.5 * squares.whitened(term.covariances_with_scores)
    return float(whitened.trace()), float(np.vdot(whitened, whitened)), cross


def _case_sums(solution: Solution, part: Subsample, squared: bool) -> tuple[float, float, Array]:
    """Return `|Z|²` and, if asked, `|Z'Z|²` and `Z'S`, for one independent part of the sample."""
    model = solution.model
    pairs = [(model.sample.groups[g], solution.point.terms[g]) for g in part.groups]
    moments = [moment_scores(model, g, term, whitened_directions(model, term)) for g, term in pairs]
    scores = [moment_scores(model, g, term, term.directions) for g, term in pairs if squared]
    count, cells = sum(x.width for x in moments), sum(len(term.directions) for _, term in pairs)
    total, cross = 0.0, np.zeros((count if squared else 0, cells))
    kept: list[Array] = []
    n_units = len(part.clusters) or pairs[0][0].n
    tall = n_units > count  # then Z'Z is the smaller of the two products
    gram = np.zeros((count, count) if squared and tall else (0, 0))
    for values in by_sampling_unit(moments + scores, part.clusters):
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
