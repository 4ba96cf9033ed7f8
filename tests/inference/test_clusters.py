"""Clusters that span groups are one unit, and the test of fit holds its level with few of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import mlsem
from mlsem import SemWarning
from tests.examples import M, holzinger, incomplete, row

MEANS = "y ~ c(a, b)*1; y ~~ y; gap := b - a"
ROBUST = [{}, {"estimator": "MLM"}, {"estimator": "MLMV"}, {"missing": "fiml"}]


def trial(schools=40):
    rng, school = np.random.default_rng(1), np.arange(schools).repeat(20)
    arm = np.resize([0, 1], len(school))
    y = 0.2 * arm + rng.normal(size=schools)[school] + rng.normal(size=len(school))
    return pd.DataFrame({"y": y, "arm": arm, "school": school})


def gap_error(data, **options):
    fit = mlsem.sem(MEANS, data, group="arm", cluster="school", **options)
    return row(fit.estimates(), "gap", ":=").se


def statsmodels_error(data):
    options = {"groups": data.school, "use_correction": False}
    fit = sm.OLS(data.y, sm.add_constant(data.arm)).fit(cov_type="cluster", cov_kwds=options)
    return fit.bse.arm * np.sqrt(data.school.nunique() / (data.school.nunique() - 1))


@pytest.mark.parametrize("options", ROBUST)
@pytest.mark.parametrize(
    "rows", ["school >= 0", "arm == 0 and school < 30 or arm == 1 and school > 8"]
)
def test_a_cluster_that_spans_groups_is_one_unit(rows, options):
    data = trial().query(rows).sample(frac=1, random_state=0)
    assert gap_error(data, **options) == pytest.approx(statsmodels_error(data))


def test_the_bootstrap_draws_a_cluster_for_all_its_groups():
    error = gap_error(trial(), se="bootstrap", bootstrap=1000, seed=1)
    assert error == pytest.approx(statsmodels_error(trial()), rel=0.07)


def test_clusters_within_groups_are_counted_by_group():
    data = trial().query("(school < 25) == (arm == 0)")
    means = data.groupby(["arm", "school"]).y.mean()
    with pytest.warns(SemWarning, match="only 15 clusters in group"):
        assert gap_error(data) == pytest.approx(np.hypot(*means.groupby("arm").sem()))


def test_shared_clusters_are_counted_once():
    with pytest.warns(SemWarning, match="only 12 clusters in groups") as caught:
        fit = mlsem.sem(MEANS, trial(12), group="arm", cluster="school")
    assert len(caught) == 1
    assert "Distinct clusters [school], shared by groups" in fit.summary()


@pytest.mark.parametrize("options", ROBUST)
def test_a_copy_of_each_cluster_in_another_group_adds_nothing(options):
    data = (incomplete() if "missing" in options else holzinger()).assign(
        team=lambda x: x.index // 4
    )
    twice = pd.concat([data.assign(copy=1), data.assign(copy=2)])
    equal = ["loadings", "intercepts", "residuals", "lv.variances", "lv.covariances", "means"]
    options = options | {"cluster": "team"}
    models = M, f"{M}; x7 ~~ 0*x8; f ~~ 0*h"
    one = [mlsem.cfa(model, data, **options) for model in models]
    two = [mlsem.cfa(x, twice, group="copy", group_equal=equal, **options) for x in models]
    errors = two[0].estimates().query("group == 1").se
    assert errors.tolist() == pytest.approx(one[0].estimates().se.tolist(), rel=1e-5)
    for kind in ("normalized", "standardized"):
        found, expected = two[0].residuals(kind).loc[2], one[0].residuals(kind)
        assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4, abs=1e-5)
    tests = [mlsem.lrt(*fits).chisq_diff.iloc[1] for fits in (one, two)]
    assert tests[1] == pytest.approx(tests[0], rel=1e-4)
    # χ² doubles, and so does each eigenvalue of UΓ. Those of the added df are zero.
    for fit, copies in ((one[0], 1), (two[0], 2)):
        test = fit.fitted.test
        tests += [test.mean_scaling * test.df / copies]
        if test.shift:
            tests[-1] += test.scaling**2 * test.df / copies**2
    assert tests[3] == pytest.approx(tests[2], rel=1e-4)
    if "missing" in options:
        misfits = [x.fitted.population_tests[0] for x in (one[0], two[0])]
        assert misfits[1].scaling * misfits[1].df == pytest.approx(
            2 * misfits[0].scaling * 24, 1e-4
        )


def test_score_and_wald_tests_take_a_cluster_as_one_unit():
    data, options = trial(), {"group": "arm", "cluster": "school", "estimator": "MLM"}
    expected = (data.groupby("arm").y.mean().diff()[1] / statsmodels_error(data)) ** 2
    free = mlsem.sem(MEANS, data, **options)
    assert free.wald_test("a == b").chisq == pytest.approx(expected)
    tied = mlsem.sem("y ~ c(a, a)*1; y ~~ y", data, **options)
    assert tied.score_test().chisq["total"] == pytest.approx(expected, rel=0.05)
