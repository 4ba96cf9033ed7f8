"""All the fit measures of a fit, under lavaan's names."""

import numpy as np
from scipy import special

from mlsem.analysis import indices
from mlsem.analysis.indices import Measures
from mlsem.analysis.residuals import residual_summaries
from mlsem.inference.chi_square import ChiSquare, effective_parameters, upper_tail
from mlsem.inference.fitted import Fitted
from mlsem.linalg import submatrix

_COUNTS = ("npar", "df", "ntotal", "df_scaled", "baseline_df", "baseline_df_scaled")
_FROM_LOGLIK = ("logl", "aic", "bic", "bic2")


def fit_measures(fitted: Fitted) -> Measures:
    """Return every measure that applies. Those of a fit without an optimum are NaN."""
    model, test, base = fitted.model, fitted.test, fitted.baseline
    n, n_groups, n_parameters = model.n, len(model.terms), fitted.solution.n_parameters
    chisq, df = test.statistic, test.df
    measures = {
        "npar": n_parameters,
        "fmin": chisq / (2 * n),
        **_test(test),
        **{f"baseline_{name}": value for name, value in _test(base).items()},
        **indices.incremental(chisq, df, base.statistic, base.df),
        "logl": fitted.loglik,
        "unrestricted_logl": sum(fitted.saturated.logliks),
        **indices.information_criteria(fitted.loglik, n_parameters, model.sample.n),
        "ntotal": model.sample.n,
        **indices.rmsea(chisq, df, n, n_groups),
        **residual_summaries(model, fitted.implied),
        **_least_squares_indices(fitted),
        "cn_05": special.chdtri(df, 0.05) * n / chisq + 1,
        "cn_01": special.chdtri(df, 0.01) * n / chisq + 1,
        "mfi": np.exp((df - chisq) / (2 * n)),
        "ecvi": (chisq + 2 * n_parameters) / n,
    }
    if test.scaling is not None:
        measures |= _scaled(fitted)
    if fitted.testable and (test.scaling is not None or model.settings.missing != "listwise"):
        measures |= _robust(fitted)
    if not fitted.testable:
        kept = _COUNTS + _FROM_LOGLIK
        return {name: value if name in kept else np.nan for name, value in measures.items()}
    return measures


def _test(test: ChiSquare) -> Measures:
    measures = {
        "chisq": test.statistic,
        "df": test.df,
        "pvalue": upper_tail(test.statistic, test.df),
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
        measures |= indices.rmsea(test.statistic, test.df and test.df * test.scaling, n, n_groups)
    measures = _suffixed(measures, "scaled")
    if model.settings.estimator.test == "yuan.bentler.mplus":
        measures["scaling_factor_h1"] = fitted.saturated.effective_parameters / model.n_moments
        measures["scaling_factor_h0"] = (
            np.float64(effective_parameters(fitted.sandwich)) / fitted.solution.n_parameters
        )
    return measures


def _robust(fitted: Fitted) -> Measures:
    """Estimate the population's indices (Brosseau-Liard and Savalei 2012, 2014)."""
    model = fitted.model
    test, base = fitted.completed if model.incomplete else (fitted.test, fitted.baseline)
    scaling, base_scaling = test.mean_scaling, base.mean_scaling
    measures = indices.incremental(
        test.statistic, test.df * scaling, base.statistic, base.df * base_scaling
    )
    tli = 1 - (1 - measures["rni"]) * base.df / test.df if test.df else 1.0
    measures = {"cfi": measures["cfi"], "tli": tli, "nnfi": tli, "rni": measures["rni"]}
    measures |= indices.rmsea(test.scaled, test.df, model.n, len(model.terms), test.scaling or 1)
    return _suffixed(measures, "robust")


def _least_squares_indices(fitted: Fitted) -> Measures:
    """Return both kinds of GFI, from the residuals in the metric of the implied covariances."""
    model, df = fitted.model, fitted.df
    if model.incomplete:  # there is no one weight matrix, so χ² stands in
        return indices.gfi(fitted.test.statistic, df, model.n, model.layout.n_observed)
    reweighted, lisrel, given = np.float64(0), np.float64(0), model.given - 1
    for group, cov, term in zip(
        model.sample.groups, model.covs, fitted.solution.point.terms, strict=True
    ):
        precision = term.discrepancy.precision[1:, 1:]
        ratio, gap = precision @ cov, term.implied.moments[1:, 0]
        left = np.vdot(off := ratio - np.eye(len(cov)), off.T) / 2 + gap @ precision @ gap
        mean = group.mean * model.settings.meanstructure
        if len(given):  # the covariates' own moments are not there to be explained
            mean[given] = 0
            ratio[:, given] -= precision[:, given] @ submatrix(cov, given)
        whole = np.vdot(ratio, ratio.T) / 2 + mean @ precision @ mean
        reweighted += model.count(group) * left
        lisrel += (1 - left / whole) * group.n / model.sample.n
    n_moments = model.count_moments(model.layout.n_observed) * len(model.terms)
    return {
        **indices.gfi(reweighted, df, model.n, model.layout.n_observed),
        "gfi_lisrel": lisrel,
        "agfi_lisrel": 1 - n_moments / df * (1 - lisrel) if df else 1.0,
        "pgfi": df / n_moments * lisrel,
    }
