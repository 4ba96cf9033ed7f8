"""All that a fit offers works on an estimator that is one file outside the package."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import mlsem
from mlsem import SemError, SemWarning
from tests.estimators.student import Student
from tests.examples import ITEMS, row

NU = 5.0
LOADINGS = np.kron(np.eye(2), [[1], [0.8], [0.7]])
SCALE = LOADINGS @ [[1, 0.4], [0.4, 1]] @ LOADINGS.T + 0.5 * np.eye(6)
MODEL = "f =~ x1 + a*x2 + x3; g =~ x4 + x5 + x6"
RNG = np.random.default_rng(1)  # by Cholesky, since an SVD's signs vary with the library
NORMAL = RNG.standard_normal((2000, 6)) @ np.linalg.cholesky(SCALE).T
ROWS = np.arange(6) + NORMAL / np.sqrt(RNG.chisquare(NU, (2000, 1)) / NU)
DATA = pd.DataFrame(ROWS, columns=ITEMS[:6]).assign(half=np.arange(2000) % 2)


def fit(model=MODEL, **options):
    return mlsem.cfa(model, DATA, estimator=Student(), meanstructure=True, **options)


FIT = fit()
ESTIMATE = row(FIT.estimates(), "nu", "")


def loglik(mean, scale, nu=ESTIMATE.est):
    return stats.multivariate_t(mean, scale, nu).logpdf(ROWS).sum()


def test_the_estimates_maximise_the_likelihood():
    mean, scale = FIT.implied("mean").to_numpy(), FIT.implied().to_numpy()
    measures = FIT.fit_measures()
    assert measures["logl"] == pytest.approx(loglik(mean, scale))
    assert measures["aic"] == pytest.approx(2 * 20 - 2 * loglik(mean, scale))
    best = optimize.minimize_scalar(lambda x: -loglik(mean, x * scale), (0.9, 1.1))
    assert best.x == pytest.approx(1, abs=1e-5)
    assert np.abs(scale - SCALE).max() < 0.15


def test_one_variable_has_the_estimates_and_errors_of_scipy():
    """One variable with a free mean and scale is `scipy.stats.t`, which has as many parameters."""
    found = fit("x1 ~~ x1").estimates().set_index("op").loc[["", "~1", "~~"]]
    nu, mean, sd = stats.t.fit(DATA.x1)
    np.testing.assert_allclose(found.est, [nu, mean, sd**2], rtol=1e-3, atol=1e-4)
    # The expected information, as the integral of the squared scores, themselves by differences.
    density = stats.t(*(at := found.est.to_numpy())[:2], at[2] ** 0.5).pdf

    def products(x):
        scores = optimize.approx_fprime(at, lambda p: stats.t.logpdf(x, *p[:2], p[2] ** 0.5), 1e-6)
        return np.outer(scores, scores) * density(x)

    information = len(DATA) * integrate.quad_vec(products, -np.inf, np.inf, epsrel=1e-5)[0]
    np.testing.assert_allclose(found.se**2, np.linalg.inv(information).diagonal(), rtol=1e-3)


def test_the_extra_parameter_maximises_the_likelihood():
    mean, scale = FIT.implied("mean").to_numpy(), FIT.implied().to_numpy()
    best = optimize.minimize_scalar(lambda nu: -loglik(mean, scale, nu), (4, 6))
    assert ESTIMATE.est == pytest.approx(best.x, rel=1e-5)
    assert ESTIMATE.ci_lower < NU < ESTIMATE.ci_upper


def test_the_extra_parameter_is_shown_with_its_error():
    for kind in ("all", "lv"):
        shown = row(FIT.standardized(kind), "nu", "")
        assert [shown.est, shown.se] == pytest.approx([ESTIMATE.est, ESTIMATE.se])
    assert re.search(
        rf"Other Parameters:\n.*\n +nu +{ESTIMATE.est:.3f} +{ESTIMATE.se:.3f}", FIT.summary()
    )
    assert re.search(rf"nu +{ESTIMATE.est:.2f}.*{ESTIMATE.se:.2f}", str(FIT.estimates_table()))
    assert FIT.vcov().loc["nu", "nu"] == pytest.approx(ESTIMATE.se**2)
    assert "nu" not in FIT.to_dot()
    assert "nu" not in set(FIT.modindices().lhs)


def test_the_extra_parameter_has_a_label_in_each_group():
    inverse = row(fit(f"{MODEL}; tails := 1 / nu").estimates(), "tails", ":=")
    assert [inverse.est, inverse.se] == pytest.approx(
        [1 / ESTIMATE.est, ESTIMATE.se / ESTIMATE.est**2]
    )
    text = MODEL.replace("a*", "")
    free, tied = (fit(text + more, group="half") for more in ("", "; nu == nu.g2"))
    test = mlsem.lrt(free, tied).iloc[1]
    assert test.df_diff == 1
    assert test.chisq_diff == pytest.approx(free.wald_test("nu == nu.g2").chisq, rel=0.1)
    with pytest.raises(SemError, match="The estimator has a parameter 'nu' of its own"):
        fit(MODEL.replace("a*", "nu*"))


def test_the_extra_parameter_keeps_to_its_bounds():
    uniform = pd.DataFrame({"x": np.linspace(0, 1, 100)})  # with lighter tails than any t
    with pytest.warns(SemWarning, match="boundary of nu < 200"):
        bounded = mlsem.sem("x ~ 1", uniform, estimator=Student())
    assert row(bounded.estimates(), "nu", "").est == 200


def test_the_summary_has_a_likelihood_and_no_chi_square():
    summary = FIT.summary()
    assert all(text in summary for text in ("Student", "Akaike", "Latent Variables"))
    assert not any(text in summary for text in ("Test statistic", "RMSEA", "nan"))
    assert "chisq" not in repr(FIT)
    assert pickle.loads(pickle.dumps(FIT)).summary() == summary


def test_plain_robust_and_bootstrap_errors_agree_under_a_true_model():
    plain = FIT.estimates().se
    for options in ({"se": "robust"}, {"se": "bootstrap", "bootstrap": 150, "seed": 1}):
        errors = fit(**options).estimates().se
        assert not errors.equals(plain)
        np.testing.assert_allclose(errors, plain, rtol=0.2)
    assert (FIT.standardized().se > 0).sum() > 15


def test_clusters_get_the_sandwich():
    twice = pd.concat([DATA, DATA]).reset_index(names="person")
    doubled = mlsem.cfa(MODEL, twice, estimator=Student(), meanstructure=True, cluster="person")
    robust = fit(se="robust.huber.white").estimates().se
    np.testing.assert_allclose(doubled.estimates().se, robust, rtol=1e-3)


def test_lrt_wald_and_score_tests_agree():
    wider = fit(f"{MODEL}; x1 ~~ c*x5")
    test = mlsem.lrt(FIT, wider).iloc[1]
    gain = 2 * (wider.fit_measures()["logl"] - FIT.fit_measures()["logl"])
    assert [test.chisq_diff, test.df_diff] == pytest.approx([gain, 1])
    assert test.pvalue == pytest.approx(stats.chi2.sf(gain, 1))
    index = row(FIT.modindices(), "x1", "~~", "x5").mi
    assert index == pytest.approx(FIT.score_test(add="x1 ~~ x5").chisq.iloc[0])
    assert [index, wider.wald_test("c == 0").chisq] == pytest.approx([gain, gain], rel=0.1)


def test_groups_add_their_likelihoods():
    halves = [DATA[DATA.half == k] for k in (0, 1)]
    each = [mlsem.cfa(MODEL, x, estimator=Student(), meanstructure=True) for x in halves]
    both = fit(MODEL.replace("a*", ""), group="half").fit_measures()["logl"]
    assert both == pytest.approx(sum(x.fit_measures()["logl"] for x in each))


def test_tables_the_diagram_and_the_report(tmp_path):
    loading = f"{row(FIT.estimates(), 'f', '=~', 'x2').est:.2f}"
    assert loading in str(FIT.estimates_table())
    assert "AIC" in str(FIT.measures_table())
    assert loading in FIT.to_dot()
    assert FIT.diagram() is not None
    assert "Student" in FIT.report(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(missing="fiml"), "Student does not go with missing='fiml'"),
        (lambda: fit(sampling_weights="half"), "Student does not go with sampling_weights"),
        (lambda: fit(cluster="half", se="standard"), "se='standard' would be wrong"),
        (lambda: mlsem.lrt(FIT), "no saturated model"),
        (lambda: FIT.residuals("standardized"), "gives its residuals no errors"),
    ],
)
def test_what_it_does_not_support_is_refused_by_name(call, message):
    with pytest.raises(SemError, match=message):
        call()


def test_what_needs_a_chi_square_or_normal_rows_is_refused():
    model, data = "f =~ x4 + x5 + x6 + x9", mlsem.datasets.holzinger()
    with pytest.raises(mlsem.SemError, match="χ² and fit indices"):
        mlsem.invariance(model, data, group="school", estimator=Student())
    with pytest.raises(mlsem.SemError, match="distribution of its own"):
        mlsem.simulate(mlsem.cfa(model, data, estimator=Student()), 10)
