"""Measures of fit, each computed when first asked for. docs/bayes.md gives the formulas."""

# arviz-stats is only partly typed.
# mypy: disable-error-code="attr-defined, no-untyped-call"

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayes.analysis.evidence import marginal_loglik
from bayes.analysis.predictive import replicates
from bayes.chains.draws import Draws
from mlsem.engine import (
    Array,
    Densities,
    Patterns,
    augmented,
    baseline_df,
    normal_baseline,
    saturated_moments,
    warn,
)

NAMES = (
    *("npar", "ppp", "dic", "p_dic", "waic", "p_waic", "looic", "p_loo", "se_looic"),
    *("marginal_loglik", "brmsea", "bcfi", "btli"),
)
MOST_CELLS = 250_000_000  # of the casewise log-likelihood: 2 GB
_INCOMPLETE_REPLICATES = 300


class Measures:
    """One attribute for each of `NAMES`; NaN where the input does not allow the measure."""

    def __init__(self, draws: Draws) -> None:
        self._draws, self._model = draws, draws.model
        self._likelihood = draws.problem.likelihood
        self._testable = all(group.saturated for group in self._model.sample.groups)
        n_nuisance = len(self._model.table.nuisance_rows)
        self.npar = len(draws.problem.sites) - n_nuisance
        self._n_moments = self._model.n_moments - n_nuisance

    @cached_property
    def _logliks(self) -> Array:
        return self._likelihood.values(self._draws.standard)

    @cached_property
    def _chisq(self) -> Array:
        return 2 * (self._likelihood.saturated - self._logliks) * (1 if self._testable else np.nan)

    @cached_property
    def ppp(self) -> float:
        """The share of replicated likelihood-ratio statistics that exceed the data's."""
        if not self._testable:
            return np.nan
        model, rng, count = self._model, self._draws.rng("ppp"), len(self._draws)
        replicated = np.zeros(count)
        for g, group in enumerate(model.sample.groups):
            if group.coverage is None:
                replicated += self._complete_statistics(group.n, rng)
            else:  # the statistic hardly depends on θ, so a replicate serves several draws
                replicated += rng.choice(self._incomplete_statistics(g, rng), count)
        return float(np.mean(replicated > self._chisq))

    def _complete_statistics(self, n: int, rng: np.random.Generator) -> Array:
        """Draw the statistic by Bartlett's decomposition: it depends on neither θ nor the rows."""
        model, count = self._model, len(self._draws)
        # Each variable is regressed on those before it, and nuisance regressions do not count.
        nuisance = [len(names) for names in model.table.spec.roles.nuisance.values()]
        slopes = np.setdiff1d(np.arange(len(model.given), model.layout.n_observed), nuisance)
        squares = rng.chisquare(n - 1 - slopes, (count, len(slopes)))
        others = slopes.sum() + len(slopes) * model.settings.meanstructure
        return (squares - n * np.log(squares / n) - n).sum(1) + rng.gamma(others / 2, 2, count)

    def _incomplete_statistics(self, group: int, rng: np.random.Generator) -> Array:
        model, free = self._model, self._draws.thinned(_INCOMPLETE_REPLICATES)
        own, statistics = model.sample.groups[group], []
        assert own.cases is not None
        for each, rows in zip(free, replicates(model, group, free, rng), strict=True):
            implied = model.implied(model.values(each))[group]
            rows += own.mean - implied.observed_mean
            rows[np.isnan(own.cases.values)] = np.nan
            densities = Densities(model, rows)
            best = densities.at(saturated_moments(Patterns.compressed(rows))[0])
            statistics.append(2 * (best - densities.at(augmented(implied.observed_cov))).sum())
        return np.array(statistics)[np.isfinite(statistics)]

    @cached_property
    def p_dic(self) -> float:
        """The mean deviance less the deviance at the posterior mean."""
        at_mean = self._likelihood.values(self._draws.standard.mean(0)[None])[0]
        count = float(2 * (at_mean - self._logliks.mean()))
        if not count > 0:
            warn(
                "The posterior is too far from normal for DIC: its count of parameters is not "
                "positive. DIC, BRMSEA, BCFI and BTLI are left out; use looic."
            )
        return count if count > 0 else np.nan

    @property
    def dic(self) -> float:
        """The deviance information criterion."""
        return float(self.p_dic - 2 * self._logliks.mean())

    @cached_property
    def casewise(self) -> Array | None:
        """The log-likelihood by draw and case, with the factors integrated out."""
        sample = self._model.sample
        if sample.groups[0].cases is None:
            return None
        if sample.n * len(self._draws) > MOST_CELLS:
            warn(
                f"WAIC and LOO are left out: rows times draws exceeds {MOST_CELLS:,}. Use DIC, or "
                "fewer draws."
            )
            return None
        return self._likelihood.casewise(self._draws.standard)

    @cached_property
    def p_waic(self) -> float:
        """The summed posterior variances of the cases' log-likelihoods."""
        return np.nan if self.casewise is None else float(self.casewise.var(0, ddof=1).sum())

    @cached_property
    def waic(self) -> float:
        """The widely applicable information criterion."""
        if self.casewise is None:
            return np.nan
        density = (logsumexp(self.casewise, 0) - np.log(len(self.casewise))).sum()
        return float(-2 * (density - self.p_waic))

    @cached_property
    def loo(self) -> Any:
        """ArviZ's PSIS-LOO, or None."""
        if self.casewise is None:
            return None
        import xarray as xr
        from arviz_stats import loo

        parts = {"posterior": self._draws.free, "log_likelihood": self.casewise}
        groups = {
            name: xr.Dataset({"x": (("chain", "draw", f"{name}_of"), self._draws.by_chain(x))})
            for name, x in parts.items()
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Estimated shape parameter")
            result = loo(xr.DataTree.from_dict(groups), pointwise=True)
        if count := int((result.pareto_k > result.good_k).sum()):
            warn(
                f"LOO and WAIC may be unreliable: {count} case(s) have a Pareto k above "
                f"{result.good_k:.2f}. Look for outliers with arviz.loo(posterior.idata, "
                "pointwise=True)."
            )
        return result

    @property
    def looic(self) -> float:
        """Minus twice the expected log predictive density."""
        return np.nan if self.loo is None else -2 * float(self.loo.elpd)

    @property
    def se_looic(self) -> float:
        """The standard error of `looic`."""
        return np.nan if self.loo is None else 2 * float(self.loo.se)

    @property
    def p_loo(self) -> float:
        """LOO's effective number of parameters."""
        return np.nan if self.loo is None else float(self.loo.p)

    @cached_property
    def marginal_loglik(self) -> float:
        """The log of the likelihood averaged over the prior."""
        return marginal_loglik(self._draws)

    @cached_property
    def _misfit(self) -> tuple[Array, float]:
        """Each draw's noncentrality, and the degrees of freedom: NaN if there are hardly any."""
        moments = self._n_moments
        df = moments - self.p_dic
        saturated = df < 0.5 or (self.npar == moments and not self._draws.problem.plan.written)
        return self._chisq - moments, np.nan if saturated else df

    @cached_property
    def _baseline(self) -> tuple[float, float]:
        df = baseline_df(self._model)
        return 2 * float(normal_baseline(self._model).point.value) - df, df or np.nan

    @property
    def brmsea(self) -> float:
        """The posterior mean of the RMSEA."""
        (excess, df), model = self._misfit, self._model
        return float(np.sqrt(np.maximum(excess, 0) * len(model.losses) / (df * model.n)).mean())

    @property
    def bcfi(self) -> float:
        """The posterior mean of the CFI."""
        if not self._baseline[0] > 0 or np.isnan(self.p_dic):
            return np.nan
        return float(np.clip(1 - self._misfit[0] / self._baseline[0], 0, 1).mean())

    @property
    def btli(self) -> float:
        """The posterior mean of the TLI."""
        (excess, df), (worst, worst_df) = self._misfit, self._baseline
        return float(1 - (excess.mean() / df) / (worst / worst_df))
