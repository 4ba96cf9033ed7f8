"""The rules for the test against the saturated model, and for the tests of nested models.

Under a true model the statistic `T` is distributed as `Σ λ_j χ²(1)`, where the `λ_j` are the
eigenvalues of `UΓ` (docs/methods.md). They are all 1 if the loss is efficient for the data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mlsem.errors import SemError
from mlsem.estimation.solution import Solution
from mlsem.estimators.differences import lost_eigenvalues
from mlsem.estimators.residual_tests import residual_based_statistics
from mlsem.inference import indices
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.fitted import Fitted
from mlsem.inference.indices import Measures
from mlsem.linalg import Array, Indices

EigenvalueSums = Callable[[Fitted, bool], tuple[float, float]]


@dataclass(frozen=True)
class Uncorrected:
    """`T` is twice the loss, and is χ². The other rules override what they must."""

    title: ClassVar[str] = ""
    is_efficient: ClassVar[bool] = True
    is_minimised: ClassVar[bool] = True
    is_scaled: ClassVar[bool] = False

    def group_statistics(self, solution: Solution) -> Array:
        """Return each group's share of `T`."""
        return 2 * np.array([point.value for point in solution.point.losses])

    def corrected(self, plain: ChiSquare, fitted: Fitted, sums: EigenvalueSums) -> ChiSquare:
        """Return the test to report."""
        return plain

    def scaled_measures(self, fitted: Fitted, base: ChiSquare) -> Measures:
        """Return the indices that have the scaled statistics in the place of the plain ones."""
        return {}

    def check_valid(self, pair: str) -> None:
        """Refuse to test the nested models that `pair` names, if the rule cannot."""

    def difference(
        self, plain: ChiSquare, restricted: Fitted, general: Fitted
    ) -> tuple[ChiSquare, str]:
        """Return the test of nested models, and the name of any correction."""
        return plain, ""


class NoTest(Uncorrected):
    """`T` is reported, but its distribution is not worked out."""

    is_efficient = False

    def corrected(self, plain: ChiSquare, fitted: Fitted, sums: EigenvalueSums) -> ChiSquare:
        """Take the p-value away."""
        return replace(plain, is_chi_square=False)

    def check_valid(self, pair: str) -> None:
        """Refuse."""
        raise SemError(f"{pair} have no valid χ². Fit them with estimator='WLSMV' or 'ULSMV'.")


class BrowneResidual(Uncorrected):
    """Browne's (1984) test of the residuals, which is χ² for normal data under any weights."""

    title = "Browne's residual-based (NT) test"
    is_efficient = False
    is_minimised = False

    def group_statistics(self, solution: Solution) -> Array:
        """Return each group's share of the statistic."""
        return residual_based_statistics(solution, solution.model.covs)


class SatorraBentler(Uncorrected):
    """`T / c` with `c = tr(UΓ) / df`, which has the mean of χ² (Satorra and Bentler 1994)."""

    title = "Satorra-Bentler correction"
    is_efficient = False
    is_scaled = True
    on_moments: ClassVar[bool] = True

    def corrected(self, plain: ChiSquare, fitted: Fitted, sums: EigenvalueSums) -> ChiSquare:
        """Scale the test. The plain statistic keeps a p-value only if it is that of normal ML."""
        plain = replace(plain, is_chi_square=fitted.estimator.is_normal)
        if not fitted.solution.converged:
            return replace(plain, scaling=np.nan)
        return self._scaled(plain, fitted, sums)

    def _scaled(self, plain: ChiSquare, fitted: Fitted, sums: EigenvalueSums) -> ChiSquare:
        return plain.mean_adjusted(sums(fitted, False)[0])

    def scaled_measures(self, fitted: Fitted, base: ChiSquare) -> Measures:
        """Return the incremental indices of the scaled statistics, and the scaled RMSEA."""
        test, model = fitted.test, fitted.model
        measures = indices.incremental(test.scaled, test.df, base.scaled, base.df)
        measures |= indices.rmsea(*self._for_rmsea(test), model.n, len(model.losses))
        return indices.suffixed(measures, "scaled")

    def _for_rmsea(self, test: ChiSquare) -> tuple[float, float]:
        return test.statistic, test.df * test.mean_scaling

    def difference(
        self, plain: ChiSquare, restricted: Fitted, general: Fitted
    ) -> tuple[ChiSquare, str]:
        """Scale by the difference of `df · c` or, if that is negative, by the lost eigenvalues."""
        traces = [fit.df and fit.df * (fit.test.scaling or np.nan) for fit in (restricted, general)]
        if traces[0] > traces[1]:
            return plain.mean_adjusted(traces[0] - traces[1]), "Satorra and Bentler (2001)"
        total, _ = lost_eigenvalues(restricted, general, self.on_moments)
        return plain.mean_adjusted(total), "Satorra (2000)"


class ScaledShifted(SatorraBentler):
    """`T / a + b`, which has the mean and the variance of χ² (Asparouhov and Muthén 2010)."""

    title = "simple second-order correction"

    def _scaled(self, plain: ChiSquare, fitted: Fitted, sums: EigenvalueSums) -> ChiSquare:
        return plain.shifted(*sums(fitted, True))

    def _for_rmsea(self, test: ChiSquare) -> tuple[float, float]:
        return test.scaled, test.df

    def difference(
        self, plain: ChiSquare, restricted: Fitted, general: Fitted
    ) -> tuple[ChiSquare, str]:
        """Scale and shift by the lost eigenvalues."""
        return plain.shifted(*lost_eigenvalues(restricted, general, True)), "Satorra (2000)"


class YuanBentler(SatorraBentler):
    """As Satorra and Bentler, from the likelihood's scores (Yuan and Bentler 2000; Mplus' form).

    `tr(UΓ)` is the saturated model's `tr(V M)` less this model's, for the bread `V` and meat `M`.
    """

    title = "Yuan-Bentler correction (Mplus variant)"
    on_moments = False

    def _scaled(self, plain: ChiSquare, fitted: Fitted, sums: EigenvalueSums) -> ChiSquare:
        return plain.mean_adjusted(fitted.saturated.effective_parameters - _effective(fitted))

    def scaled_measures(self, fitted: Fitted, base: ChiSquare) -> Measures:
        """Add `tr(V M)` for each parameter, of the saturated model and of this one."""
        nuisance = _effective(fitted, fitted.table.index[fitted.table.nuisance_rows])
        saturated = fitted.saturated.effective_parameters - nuisance
        return super().scaled_measures(fitted, base) | {
            "scaling_factor_h1": np.divide(saturated, fitted.n_parameters + fitted.df),
            "scaling_factor_h0": np.divide(_effective(fitted) - nuisance, fitted.n_parameters),
        }


def _effective(fitted: Fitted, parameters: Indices | slice = slice(None)) -> float:
    """Return these parameters' share of `tr(V M)`, which is their number for normal data."""
    bread, meat = fitted.sandwich.bread.matrix, fitted.sandwich.meat(on_moments=False)
    return float(np.vdot(bread[parameters], meat[parameters]))
