"""What all estimators share that have a saturated model: χ², and the indices made from it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from mlsem.estimation.model import Model
from mlsem.estimation.solution import Solution
from mlsem.estimators.corrections import Uncorrected
from mlsem.inference import indices
from mlsem.inference.baseline import baseline_df
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.fitted import Estimator, Fitted
from mlsem.inference.indices import Measures
from mlsem.inference.residuals import residual_summaries
from mlsem.linalg import Array

_COUNTS = ("npar", "df", "ntotal", "df_scaled", "baseline_df", "baseline_df_scaled")
_FROM_LOGLIK = ("logl", "aic", "bic", "bic2")

Pair = tuple[ChiSquare, ChiSquare]  # the model's test and the baseline's


@dataclass(frozen=True)
class MomentEstimator(Estimator):
    """An estimator whose loss is zero at the sample's own moments. `test` is its rule for χ²."""

    test: Uncorrected = Uncorrected()  # noqa: RUF009  (it is frozen)

    has_saturated_model: ClassVar[bool] = True

    @property
    def test_title(self) -> str:
        """What the summary calls its test."""
        return self.test.title

    @property
    def scales_tests(self) -> bool:
        """Whether its tests are corrected by the data's higher moments."""
        return self.test.is_scaled

    @property
    def has_robust_tests(self) -> bool:
        """Whether the information alone is not the covariance of the scores."""
        return self.errors.is_sandwich or not self.test.is_efficient

    @property
    def minimises_its_test(self) -> bool:
        """Whether χ² is twice the loss."""
        return self.test.is_minimised

    def group_statistics(self, fitted: Fitted) -> Array:
        """Return each group's share of χ²."""
        return self.test.group_statistics(fitted.solution)

    def test_scale(self, model: Model) -> float:
        """Return the size against which χ² is judged; only the loss itself can have units."""
        return model.magnitude if self.test.is_minimised else model.n

    def corrected(self, plain: ChiSquare, fitted: Fitted) -> ChiSquare:
        """Correct the test against the saturated model."""
        return self.test.corrected(plain, fitted, self.eigenvalue_sums)

    def rise(self, restricted: Fitted, general: Fitted) -> float:
        """Return the difference of the plain χ² statistics."""
        return float(restricted.test.statistic - general.test.statistic)

    def check_testable(self, pair: str) -> None:
        """Refuse a test of nested models whose statistic has no known distribution."""
        self.test.check_valid(pair)

    def difference_test(
        self, plain: ChiSquare, restricted: Fitted, general: Fitted
    ) -> tuple[ChiSquare, str]:
        """Correct the test of nested models, and name the method."""
        return self.test.difference(plain, restricted, general)

    @abstractmethod
    def eigenvalue_sums(self, fitted: Fitted, squared: bool) -> tuple[float, float]:
        """Return `tr(UΓ)` and, if asked, `tr(UΓUΓ)`."""

    @abstractmethod
    def baseline_solution(self, model: Model) -> Solution:
        """Fit the baseline model to the same data."""

    @abstractmethod
    def gfi(self, fitted: Fitted) -> Measures:
        """Return the goodness-of-fit indices."""

    def baseline(self, fitted: Fitted) -> tuple[ChiSquare, Fitted | None]:
        """Return the baseline model's test, and its fit if that was needed."""
        baseline = Fitted(self.baseline_solution(fitted.model))
        baseline.saturated = fitted.saturated
        plain = ChiSquare(self.group_statistics(baseline).sum(), baseline_df(fitted.model))
        return self.corrected(plain, baseline), baseline

    def population_tests(self, fitted: Fitted, tests: Pair, baseline: Fitted | None) -> Pair | None:
        """Return what ML would give on complete, continuous data, if robust indices are due."""
        return tests if self.scales_tests else None

    def other_measures(self, fitted: Fitted) -> Measures:
        """Return the expected cross-validation index, and any that the family adds."""
        return {"ecvi": (fitted.test.statistic + 2 * fitted.n_parameters) / fitted.model.n}

    def minimum(self, fitted: Fitted) -> float:
        """Return the loss for each row, which lavaan calls `fmin`."""
        return float(fitted.solution.point.value / fitted.model.sample.n)

    def robust_sample_size(self, model: Model) -> int:
        """Return the `N` of the robust RMSEA."""
        return model.n

    def measures(self, fitted: Fitted) -> Measures:
        """Return every measure that applies. See docs/methods.md."""
        model, test, (base, baseline) = fitted.model, fitted.test, self.baseline(fitted)
        n, chisq, df = model.n, test.statistic, test.df
        measures = {
            "npar": fitted.n_parameters,
            "fmin": self.minimum(fitted),
            **_test(test),
            **self.cluster_pvalue(fitted),
            **{f"baseline_{name}": value for name, value in _test(base).items()},
            **indices.incremental(chisq, df, base.statistic, base.df),
            "ntotal": model.sample.n,
            **indices.rmsea(chisq, df, n, len(model.losses)),
            **residual_summaries(model, fitted.implied),
            **self.gfi(fitted),
            "cn_05": special.chdtri(df, 0.05) * n / chisq + 1,
            "cn_01": special.chdtri(df, 0.01) * n / chisq + 1,
            "mfi": np.exp((df - chisq) / (2 * n)),
            **self.other_measures(fitted),
            **self.test.scaled_measures(fitted, base),
        }
        if not fitted.testable:
            kept = _COUNTS + _FROM_LOGLIK
            return {name: value if name in kept else np.nan for name, value in measures.items()}
        if tests := self.population_tests(fitted, (test, base), baseline):
            measures |= _robust(fitted, tests, base.df, self.robust_sample_size(model))
        return measures


def _test(test: ChiSquare) -> Measures:
    measures = {"chisq": test.statistic, "df": test.df, "pvalue": test.plain_pvalue}
    if test.scaling is not None:
        measures["chisq_scaled"] = test.scaled
        measures["df_scaled"] = test.df
        measures["pvalue_scaled"] = test.pvalue
        measures["chisq_scaling_factor"] = test.scaling
    return measures


def _robust(fitted: Fitted, tests: Pair, base_df: int, n: int) -> Measures:
    """Estimate the population's indices (Brosseau-Liard and Savalei 2012, 2014).

    Each statistic's excess is over its expectation under a true model, and not over its df.
    """
    (test, base), df = tests, fitted.df
    expected, base_expected = df * test.mean_scaling, base_df * base.mean_scaling
    measures = indices.incremental(test.statistic, expected, base.statistic, base_expected)
    tli = 1 - (1 - measures["rni"]) * base_df / df if df else 1.0
    measures = {"cfi": measures["cfi"], "tli": tli, "nnfi": tli, "rni": measures["rni"]}
    measures |= indices.rmsea(test.scaled, test.df, n, len(fitted.model.losses), test.scaling or 1)
    return indices.suffixed(measures, "robust")
