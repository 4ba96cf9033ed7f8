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
from bayes.priors.layout import common_layout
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

MEASURES = (
    *("npar", "ppp", "dic", "p_dic", "waic", "p_waic", "looic", "p_loo", "se_looic"),
    *("marginal_loglik", "brmsea", "bcfi", "btli"),
)
MOST_CELLS = 250_000_000  # of the casewise log-likelihood: 2 GB
_INCOMPLETE_REPLICATES = 300


class Measures:
    """One attribute for each of `MEASURES`; NaN where the input does not allow the measure."""

    def __init__(self, draws: Draws) -> None:
        self._draws, self._model = draws, draws.model
        self._likelihood = draws.problem.likelihood
        self._testable = all(group.saturated for group in self._model.sample.groups)
        self.npar = draws.problem.n_parameters
        self._n_moments = self._model.n_moments - len(self._model.table.nuisance_rows)

    @cached_property
    def _logliks(self) -> Array:
        return self._likelihood.values(self._draws.standard)

    @cached_property
    def _chisq(self) -> Array:
        saturated = self._likelihood.saturated if self._testable else np.nan
        return 2 * (saturated - self._logliks)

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
        """Draw the statistic by Bartlett's decomposition: it depends on neither θ nor the rows.

        A variable that follows `j` others adds `c - n log(c / n) - n`, where `c ~ χ²(n - 1 - j)`.
        Each of its slopes, and its mean if that is modelled, adds a χ²(1).
        """
        model, count = self._model, len(self._draws)
        # Each variable is regressed on those before it, and nuisance regressions do not count.
        nuisance = [len(names) for names in model.table.spec.roles.nuisance.values()]
        layout = common_layout(model)
        slopes = np.setdiff1d(np.arange(len(layout.given), layout.n_observed), nuisance)
        squares = rng.chisquare(n - 1 - slopes, (count, len(slopes)))
        n_means = len(slopes) if model.defaults.meanstructure else 0
        others = slopes.sum() + n_means
        return (squares - n * np.log(squares / n) - n).sum(1) + rng.gamma(others / 2, 2, count)

    def _incomplete_statistics(self, group: int, rng: np.random.Generator) -> Array:
        """Return the statistics of replicates that lack the same cells as the data."""
        model, free = self._model, self._draws.thinned(_INCOMPLETE_REPLICATES)
        own, statistics = model.sample.groups[group], []
        assert own.cases is not None
        for each, rows in zip(free, replicates(model, group, free, rng), strict=True):
            implied = model.implied(model.values(each))[group]
            rows += own.mean - implied.observed_mean
            rows[np.isnan(own.cases.values)] = np.nan
            densities = Densities(model, group, rows)
            best = densities.at(saturated_moments(Patterns.compressed(rows))[0])
            statistics.append(2 * (best - densities.at(augmented(implied.observed_cov))).sum())
        return np.array(statistics)[np.isfinite(statistics)]

    @cached_property
    def p_dic(self) -> float:
        """`mean D(θ) - D(mean θ)`, with the deviance `D` (Spiegelhalter et al. 2002)."""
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
        """`mean D(θ) + p_dic`."""
        return float(self.p_dic - 2 * self._logliks.mean())

    @cached_property
    def casewise(self) -> Array | None:
        """The log-likelihood `l`, (draws, cases), with the factors integrated out."""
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
        """`Σ_cases var(l)`, with the variance over draws."""
        return np.nan if self.casewise is None else float(self.casewise.var(0, ddof=1).sum())

    @cached_property
    def waic(self) -> float:
        """`-2 (Σ_cases log mean exp(l) - p_waic)` (Watanabe 2010)."""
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
        """Each draw's noncentrality `χ² - m`, and `df = m - p_dic`, for `m` moments.

        See Garnier-Villarreal and Jorgensen (2020). `df` is NaN if there are hardly any.
        """
        moments = self._n_moments
        df = moments - self.p_dic
        saturated = df < 0.5 or (self.npar == moments and not self._draws.problem.plan.explicit)
        return self._chisq - moments, np.nan if saturated else df

    @cached_property
    def _baseline(self) -> tuple[float, float]:
        """The baseline model's ML noncentrality `T - d`, and its degrees of freedom `d`."""
        df = baseline_df(self._model)
        return 2 * float(normal_baseline(self._model).point.value) - df, df or np.nan

    @property
    def brmsea(self) -> float:
        """The posterior mean of `√(groups · max(χ² - m, 0) / (df · N))`."""
        (excess, df), model = self._misfit, self._model
        return float(np.sqrt(np.maximum(excess, 0) * len(model.losses) / (df * model.n)).mean())

    @property
    def bcfi(self) -> float:
        """The posterior mean of `1 - (χ² - m) / (T - d)`, kept within 0 and 1."""
        if not self._baseline[0] > 0 or np.isnan(self.p_dic):
            return np.nan
        return float(np.clip(1 - self._misfit[0] / self._baseline[0], 0, 1).mean())

    @property
    def btli(self) -> float:
        """The posterior mean of `1 - ((χ² - m) / df) / ((T - d) / d)`."""
        (excess, df), (worst, worst_df) = self._misfit, self._baseline
        return float(1 - (excess.mean() / df) / (worst / worst_df))
