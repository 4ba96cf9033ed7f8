"""All the fit measures of a fit, under lavaan's names."""

import numpy as np
from scipy import special

from mlsem.inference import indices
from mlsem.inference.chi_square import ChiSquare, effective_parameters
from mlsem.inference.clustered import cluster_pvalue
from mlsem.inference.fitted import Fitted
from mlsem.inference.indices import Measures
from mlsem.inference.nuisance import written_columns
from mlsem.inference.residuals import residual_names, residual_summaries
from mlsem.inference.squares import residual_based_statistics
from mlsem.linalg import inverse_and_logdet, submatrix

_COUNTS = ("npar", "df", "ntotal", "df_scaled", "baseline_df", "baseline_df_scaled")
_FROM_LOGLIK = ("logl", "aic", "bic", "bic2")


def fit_measures(fitted: Fitted) -> Measures:
    """Return every measure that applies. Those of a fit without an optimum are NaN."""
    model, test, base = fitted.model, fitted.test, fitted.baseline
    n, n_groups, n_parameters = model.n, len(model.terms), fitted.n_parameters
    chisq, df = test.statistic, test.df
    measures = {
        "npar": n_parameters,
        "fmin": fitted.solution.point.value / (n if model.settings.wishart else model.sample.n),
        **_test(test),
        **cluster_pvalue(fitted),
        **{f"baseline_{name}": value for name, value in _test(base).items()},
        **indices.incremental(chisq, df, base.statistic, base.df),
        "ntotal": model.sample.n,
        **indices.rmsea(chisq, df, n, n_groups),
        **residual_summaries(model, fitted.implied),
        **_least_squares_indices(fitted),
        "cn_05": special.chdtri(df, 0.05) * n / chisq + 1,
        "cn_01": special.chdtri(df, 0.01) * n / chisq + 1,
        "mfi": np.exp((df - chisq) / (2 * n)),
    }
    if not model.settings.ordered:
        measures["ecvi"] = (chisq + 2 * n_parameters) / n
    if fitted.has_likelihood:
        measures |= {"logl": fitted.loglik, "unrestricted_logl": fitted.unrestricted_loglik}
        measures |= indices.information_criteria(fitted.loglik, n_parameters, model.sample.n)
    if test.scaling is not None:
        measures |= _scaled(fitted)
    corrected = test.scaling is not None or model.settings.fiml
    if fitted.testable and corrected and (tests := fitted.population_tests):
        measures |= _robust(fitted, *tests)
    if not fitted.testable:
        kept = _COUNTS + _FROM_LOGLIK
        return {name: value if name in kept else np.nan for name, value in measures.items()}
    return measures


def _test(test: ChiSquare) -> Measures:
    measures = {
        "chisq": test.statistic,
        "df": test.df,
        "pvalue": test.plain_pvalue,
    }
    if test.scaling is not None:
        measures |= {
            "chisq_scaled": test.scaled,
            "df_scaled": test.df,
            "pvalue_scaled": test.pvalue,
        }
        measures["chisq_scaling_factor"] = test.scaling
    return measures


def _suffixed(measures: Measures, suffix: str) -> Measures:
    return {f"{name}_{suffix}": value for name, value in measures.items()}


def _scaled(fitted: Fitted) -> Measures:
    """Put the scaled statistics in the place of the plain ones."""
    model, test, base = fitted.model, fitted.test, fitted.baseline
    n, n_groups = model.n, len(model.terms)
    measures = indices.incremental(test.scaled, test.df, base.scaled, base.df)
    if model.settings.estimator.test == "scaled.shifted":
        measures |= indices.rmsea(test.scaled, test.df, n, n_groups)
    else:
        measures |= indices.rmsea(test.statistic, test.df * test.mean_scaling, n, n_groups)
    measures = _suffixed(measures, "scaled")
    if model.settings.estimator.test == "yuan.bentler.mplus":
        measures |= _scaling_factors(fitted)
    return measures


def _scaling_factors(fitted: Fitted) -> Measures:
    """Return `tr(bread · meat)` for each parameter, of the saturated model and of this one."""
    sandwich, table = fitted.sandwich, fitted.table
    at = table.index[table.nuisance_rows]
    nuisance = np.vdot(sandwich.bread.matrix[at], sandwich.meat(on_moments=False)[at])
    saturated, own = fitted.saturated.effective_parameters, effective_parameters(sandwich)
    return {
        "scaling_factor_h1": (saturated - nuisance) / (fitted.n_parameters + fitted.df),
        "scaling_factor_h0": (own - nuisance) / fitted.n_parameters,
    }


def _robust(fitted: Fitted, test: ChiSquare, base: ChiSquare) -> Measures:
    """Estimate the population's indices (Brosseau-Liard and Savalei 2012, 2014)."""
    model, df, base_df = fitted.model, fitted.df, fitted.baseline.df
    n = model.sample.n if model.settings.ordered else model.n
    expected, base_expected = df * test.mean_scaling, base_df * base.mean_scaling
    measures = indices.incremental(test.statistic, expected, base.statistic, base_expected)
    tli = 1 - (1 - measures["rni"]) * base_df / df if df else 1.0
    measures = {"cfi": measures["cfi"], "tli": tli, "nnfi": tli, "rni": measures["rni"]}
    measures |= indices.rmsea(test.scaled, test.df, n, len(model.terms), test.scaling or 1)
    return _suffixed(measures, "robust")


def _least_squares_indices(fitted: Fitted) -> Measures:
    """Return both kinds of GFI, from the residuals in the metric of the implied covariances."""
    model, df, p = fitted.model, fitted.df, len(residual_names(fitted.model))
    if model.settings.ordered:  # χ² stands in
        return indices.gfi(fitted.test.statistic, df, model.n, p)
    if model.settings.estimator.least_squares:
        covs = [implied.observed_cov for implied in fitted.implied]
        definite = np.isfinite(inverse_and_logdet(np.array(covs))[1]).all()
        statistic = residual_based_statistics(fitted.solution, covs).sum() if definite else np.nan
        return indices.gfi(np.float64(statistic), df, model.n, p)
    reweighted, lisrel, given = np.float64(0), np.float64(0), model.given - 1
    for group, cov, term in zip(
        model.sample.groups, model.covs, fitted.solution.point.terms, strict=True
    ):
        precision = term.discrepancy.precision[1:, 1:]
        ratio, gap = precision @ cov, term.implied.moments[1:, 0]
        left = np.vdot(off := ratio - np.eye(len(cov)), off.T) / 2 + gap @ precision @ gap
        mean, explained = group.mean * model.settings.meanstructure, cov.copy()
        mean[given] = 0  # the covariates' own moments are not there to be explained
        explained[np.ix_(given, given)] = 0
        if p < len(cov):  # nor are those of a term with a nuisance regression
            kept = written_columns(model)
            mean, explained = mean[kept], submatrix(explained, kept)
            precision = inverse_and_logdet(submatrix(term.implied.observed_cov, kept))[0]
        ratio = precision @ explained
        whole = np.vdot(ratio, ratio.T) / 2 + mean @ precision @ mean
        reweighted += model.count(group) * left
        lisrel += (1 - left / whole) * group.n / model.sample.n
    if model.settings.fiml:  # the residuals count as if no value were missing, and χ² does not
        reweighted = fitted.test.statistic
    n_moments = model.count_moments(p) * len(model.terms)
    return {
        **indices.gfi(reweighted, df, model.n, p),
        "gfi_lisrel": lisrel,
        "agfi_lisrel": 1 - n_moments / df * (1 - lisrel) if df else 1.0,
        "pgfi": df / n_moments * lisrel,
    }
