"""A solution with its errors and tests, each computed when first asked for."""

from functools import cached_property

import numpy as np

from mlsem.errors import SemError
from mlsem.estimation.solution import Solution
from mlsem.inference.baseline import baseline_df, baseline_solution, independence_statistic
from mlsem.inference.chi_square import ChiSquare, corrected
from mlsem.inference.completed import completed_test
from mlsem.inference.nuisance import nuisance_loglik
from mlsem.inference.saturated import Saturated
from mlsem.inference.squares import latent_test, residual_based_statistics
from mlsem.inference.uncertainty import Sandwich, Uncertainty
from mlsem.linalg import Array
from mlsem.structure.implied import Implied


class Fitted:
    """Everything that the tables of a fit are made from."""

    def __init__(self, solution: Solution, draws: Array | None = None) -> None:
        self._draws = draws  # of every row, if the standard errors are the bootstrap's
        self.solution, self.model, self.table = solution, solution.model, solution.model.table
        self.sandwich, self.saturated = Sandwich(solution), Saturated(solution.model)
        self.df = self.model.n_moments - solution.n_parameters
        self.n_parameters = solution.n_parameters - len(self.table.nuisance_rows)

    @property
    def values(self) -> Array:
        """The estimate of every row of the parameter table."""
        return np.concatenate([implied.values for implied in self.implied])

    @property
    def implied(self) -> list[Implied]:
        """Each group's matrices."""
        return [term.implied for term in self.solution.point.terms]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """The sampling covariance of the estimates."""
        if self._draws is None:
            return self.sandwich.uncertainty
        return self.sandwich.resampled(self._draws[:, self.table.first_rows])

    @property
    def testable(self) -> bool:
        """Whether both this model and the saturated one have a maximum."""
        return self.solution.converged and all(g.saturated for g in self.model.sample.groups)

    @cached_property
    def group_statistics(self) -> Array:
        """Each group's share of χ²."""
        shares = _statistics(self.sandwich)
        return np.where(shares < 1e-12 * self.scale, 0, shares) * (1 if self.testable else np.nan)

    @property
    def scale(self) -> float:
        """The size against which χ² is judged; that of ULS has the data's units."""
        by_residuals = self.model.settings.estimator.test == "browne.residual.nt"
        return self.model.n if by_residuals else self.model.magnitude

    @cached_property
    def test(self) -> ChiSquare:
        """The test against the saturated model."""
        plain = ChiSquare(self.group_statistics.sum(), self.df)
        return corrected(plain, self.sandwich, self.saturated)

    def group_tests(self) -> dict[str, Array]:
        """Return each group's share of χ², and of the scaled statistic if there is one."""
        test, shares = self.test, {"chisq": self.group_statistics}
        if test.scaling is not None:
            sizes = np.array([group.n for group in self.model.sample.groups]) / self.model.sample.n
            shares["chisq_scaled"] = self.group_statistics / test.scaling + test.shift * sizes
        return shares

    @property
    def has_likelihood(self) -> bool:
        """Whether the objective is the likelihood of the data."""
        return not (self.model.settings.estimator.least_squares or self.model.settings.ranks)

    @cached_property
    def unrestricted_loglik(self) -> float:
        """The saturated model's `loglik`."""
        return float(sum(self.saturated.logliks)) - nuisance_loglik(self.model)

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, given the covariates if those are fixed."""
        model, terms = self.model, self.solution.point.terms
        if not self.has_likelihood:
            return np.nan
        shares = zip(model.sample.groups, terms, strict=True)
        misfit = sum(term.value * group.n / model.count(group) for group, term in shares)
        return float(self.unrestricted_loglik - misfit) if self.solution.converged else np.nan

    @cached_property
    def _baseline(self) -> Sandwich:
        return Sandwich(baseline_solution(self.model))

    @cached_property
    def baseline(self) -> ChiSquare:
        """The baseline model's test against the saturated one."""
        model, df, estimator = self.model, baseline_df(self.model), self.model.settings.estimator
        if not (estimator.scales_test or estimator.least_squares or model.incomplete):
            return ChiSquare(independence_statistic(model)[()], df)
        plain = ChiSquare(_statistics(self._baseline).sum(), df)
        return corrected(plain, self._baseline, self.saturated)

    @cached_property
    def population_tests(self) -> tuple[ChiSquare, ChiSquare] | None:
        """The model's and the baseline's statistics behind the robust indices, if there are any.

        They are what ML would give on complete, continuous data.
        """
        settings = self.model.settings
        both = ((self.sandwich, self.df), (self._baseline, self.baseline.df))
        if settings.fiml:
            test, base = (completed_test(x.solution, df, self.saturated) for x, df in both)
        elif not settings.ordered:
            test, base = self.test, self.baseline
        elif len(settings.ordered) == len(self.model.sample.names):
            test, base = (latent_test(x.solution) for x, _ in both)
        else:
            return None
        return test, base


def require_optimum(fitted: Fitted, what: str) -> None:
    """Refuse to work from estimates that are not an optimum."""
    if not fitted.solution.converged:
        raise SemError(f"The estimation did not converge, so there are no {what}. See its warning.")


def _statistics(sandwich: Sandwich) -> Array:
    if sandwich.solution.model.settings.estimator.test == "browne.residual.nt":
        return residual_based_statistics(sandwich.solution, sandwich.solution.model.covs)
    return 2 * np.array([term.value for term in sandwich.solution.point.terms])
