"""All that a fit offers works on an estimator that is one file outside the package."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mlsem
from mlsem import SemError
from tests.estimators.student import NU, Student
from tests.examples import ITEMS, row

LOADINGS = np.kron(np.eye(2), [[1], [0.8], [0.7]])
SCALE = LOADINGS @ [[1, 0.4], [0.4, 1]] @ LOADINGS.T + 0.5 * np.eye(6)
MODEL = "f =~ x1 + a*x2 + x3; g =~ x4 + x5 + x6"
ROWS = stats.multivariate_t(np.arange(6), SCALE, NU, seed=1).rvs(2000)
DATA = pd.DataFrame(ROWS, columns=ITEMS[:6]).assign(half=np.arange(2000) % 2)


def fit(model=MODEL, **options):
    return mlsem.cfa(model, DATA, estimator=Student(), meanstructure=True, **options)


FIT = fit()


def loglik(mean, scale):
    return stats.multivariate_t(mean, scale, NU).logpdf(ROWS).sum()


def test_the_estimates_maximise_the_likelihood():
    mean, scale = FIT.implied("mean").to_numpy(), FIT.implied().to_numpy()
    measures = FIT.fit_measures()
    assert measures["logl"] == pytest.approx(loglik(mean, scale))
    assert measures["aic"] == pytest.approx(2 * 19 - 2 * loglik(mean, scale))
    best = optimize.minimize_scalar(lambda x: -loglik(mean, x * scale), (0.9, 1.1))
    assert best.x == pytest.approx(1, abs=1e-5)
    assert np.abs(scale - SCALE).max() < 0.15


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
