import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import ITEMS, M, holzinger, incomplete, mixed, row

DATA = holzinger()
MEDIATION = "x4 ~ a*x1; x6 ~ b*x4 + x1; ab := a*b"
SMALL = "g =~ x4 + x5 + x6 + x1"


@pytest.mark.parametrize("method", ["percentile", "BCa"])
def test_intervals_match_scipy(method):
    data = DATA.head(40).assign(x1=np.exp(DATA.x1 / 2))
    boot = mlsem.sem("x1 ~~ v*x1; sd := sqrt(v)", data).bootstrap(4000, seed=1)
    same_draws = stats.bootstrap([data.x1], np.std, n_resamples=1)
    same_draws.bootstrap_distribution = boot.draws()["sd"].to_numpy()
    expected = stats.bootstrap(
        [data.x1], np.std, n_resamples=0, method=method, bootstrap_result=same_draws
    )
    ours = row(boot.estimates(method), "sd", ":=")
    assert [ours.ci_lower, ours.ci_upper] == pytest.approx(expected.confidence_interval, rel=5e-3)
    assert ours.se == pytest.approx(
        stats.bootstrap([data.x1], np.std, rng=1).standard_error, rel=0.05
    )


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (DATA, {"estimator": "MLR", "group": "school", "group_equal": "loadings"}),
        (incomplete(), {"estimator": "MLR", "missing": "fiml"}),
        (pd.concat([DATA] * 3), {"cluster": "id"}),
        (DATA.assign(w=mixed().w), {"sampling_weights": "w"}),
        (DATA, {"ranks": True}),
        (mixed(), {"ordered": True}),
    ],
)
@pytest.mark.filterwarnings("ignore::mlsem.SemWarning")
def test_errors_are_near_the_sandwich_s(data, options):
    fit = mlsem.cfa(SMALL, data, **options)
    boot = fit.bootstrap(250, seed=1)
    for ours, analytic in [
        (boot.estimates(), fit.estimates()),
        (boot.standardized(), fit.standardized()),
    ]:
        np.testing.assert_allclose(ours.se, analytic.se, rtol=0.2, atol=1e-9)


def test_each_resample_is_ranked_anew():
    draws = mlsem.sem("x4 ~~ x5", DATA, ranks=True).bootstrap(20, seed=1).draws()
    np.testing.assert_allclose(draws["x4 ~~ x4"], 1)


def test_the_seed_decides_whatever_the_workers():
    fit = mlsem.sem(MEDIATION, DATA)
    one, two, other = (
        fit.bootstrap(250, seed, n_jobs).draws() for seed, n_jobs in [(1, 1), (1, 2), (2, 1)]
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert not one.equals(other)
    unseeded = fit.bootstrap(20)
    pd.testing.assert_frame_equal(unseeded.draws(), fit.bootstrap(20, unseeded.seed).draws())


def test_the_option_is_the_method():
    fit = mlsem.sem(MEDIATION, DATA, se="bootstrap", bootstrap=200, seed=3)
    boot = mlsem.sem(MEDIATION, DATA).bootstrap(200, seed=3)
    pd.testing.assert_frame_equal(fit.estimates(), boot.estimates())
    assert np.sqrt(fit.vcov().iloc[0, 0]) == pytest.approx(boot.estimates().se[0])
    assert "Number of successful bootstrap draws             200" in fit.summary()


def test_failed_and_inadmissible_draws_are_counted():
    fit = mlsem.cfa("f =~ x3 + x2 + x1", DATA.head(80))
    with pytest.warns(SemWarning) as caught:
        boot = fit.bootstrap(60, seed=1)
    assert [str(warning.message).split()[0] for warning in caught] == [
        str(boot.n_failed),
        str(boot.n_inadmissible),
    ]
    assert len(boot.draws()) == 60 - boot.n_failed
    assert (boot.draws().filter(like="~~") < 0).any(axis=1).sum() == boot.n_inadmissible
    assert boot.estimates().se.notna().all()


def test_a_definition_that_fails_in_some_draws_keeps_its_interval():
    boot = mlsem.sem("x1 ~ a*x7; root := sqrt(a)", DATA).bootstrap(100, seed=1)
    with pytest.warns(SemWarning, match="undefined in some resamples.*root"):
        assert row(boot.estimates(), "root", ":=").ci_upper > 0


@pytest.mark.filterwarnings("ignore::mlsem.SemWarning")
def test_bollen_stine_is_near_the_scaled_test():
    fit = mlsem.cfa("g =~ x4 + x5 + x6 + x9", DATA, estimator="MLM", group="sex")
    test = fit.bootstrap(1000, seed=1).bollen_stine()
    assert test["pvalue"] == pytest.approx(fit.fit_measures()["pvalue_scaled"], abs=0.05)
    with pytest.raises(SemError, match="complete"):
        mlsem.cfa(SMALL, incomplete(), missing="fiml").bootstrap(2).bollen_stine()


def test_summary_statistics_cannot_be_resampled():
    with pytest.raises(SemError, match="raw data"):
        mlsem.cfa(M, sample_cov=DATA[ITEMS].cov(), sample_nobs=301).bootstrap(10)
