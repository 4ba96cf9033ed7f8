import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import CHISQ, M, chisq, holzinger, incomplete, mixed, row, with_moments

DATA = holzinger()
FIT, ORTHOGONAL = mlsem.cfa(M, DATA), mlsem.cfa(M, DATA, orthogonal=True)


def test_one_model_is_tested_against_the_saturated_one():
    test = mlsem.lrt(FIT).iloc[-1]
    assert test[["chisq_diff", "df_diff"]].tolist() == pytest.approx([CHISQ, 24])
    assert test["pvalue"] == pytest.approx(8.502553e-09, rel=1e-5)


def test_models_are_sorted_and_named():
    table = mlsem.lrt(none=ORTHOGONAL, cross=mlsem.cfa(f"{M}; f =~ x9", DATA), plain=FIT)
    assert table.index.tolist() == ["cross", "plain", "none"]
    assert " ".join(table) == "df aic bic chisq chisq_diff df_diff pvalue rmsea"
    assert table.chisq_diff.tolist()[1:] == pytest.approx([32.923, 68.222], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (M, DATA.head(250), {}, "301 and 250"),
        (M, DATA.assign(x1=DATA.x1[::-1].to_numpy()), {"std_lv": True}, "different data"),
        ("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6", DATA, {}, "different variables .x7, x8, x9"),
        (M, DATA, {"group": "sex"}, "different groups"),
        (M, DATA, {"estimator": "MLR"}, "different estimators"),
        (M, DATA, {"likelihood": "wishart"}, "different estimators"),
        (
            "f =~ x1 + x2 + x3 + x9; g =~ x4 + x5 + x6; h =~ x7 + x8; g ~~ 0*h",
            DATA,
            {},
            "not nested.*AIC",
        ),
        ("f =~ x1 + x2 + x3 + x9; g =~ x4 + x5 + x6; h =~ x7 + x8", DATA, {}, "not nested"),
    ],
)
@pytest.mark.filterwarnings("ignore::mlsem.SemWarning")
def test_comparisons_that_mean_nothing(model, data, options, message):
    with pytest.raises(SemError, match=message):
        mlsem.lrt(FIT, mlsem.cfa(model, data, **options))


def test_a_fit_without_an_optimum_is_refused():
    with pytest.warns(SemWarning):
        fit = mlsem.cfa(
            "f =~ x1 + x2 + x3",
            with_moments(np.array([[1, 0.3, 0.3], [0.3, 1, -0.2], [0.3, -0.2, 1]])),
        )
    with pytest.raises(SemError, match="did not converge"):
        mlsem.lrt(fit)


def test_nesting_is_found_from_the_moments_and_can_be_skipped():
    one = mlsem.cfa("G =~ x9 + x8 + x7 + x6 + x5 + x4 + x3 + x2 + x1", DATA, std_lv=True)
    assert mlsem.lrt(FIT, one).df_diff.iloc[1] == 3
    other = mlsem.cfa(f"{M}; x1 ~~ x9", DATA, orthogonal=True)
    assert mlsem.lrt(FIT, other, check_nesting=False).df_diff.iloc[1] == 2


def test_ordinal_models_that_are_not_nested():
    models = [
        "g =~ x4 + x5 + x6 + x1 + x2; x1 ~~ x2",
        "g =~ x2 + x1 + a*x6 + a*x5 + a*x4; x4 ~~ x1",
    ]
    with pytest.raises(SemError, match="not nested"):
        mlsem.lrt(*(mlsem.cfa(model, mixed(), ordered=True) for model in models))


def test_equivalent_models_get_no_p_value():
    with pytest.warns(SemWarning, match="equivalent"):
        table = mlsem.lrt(FIT, mlsem.sem(f"{M}; g ~ f; h ~ f + g", DATA))
    assert table.pvalue.isna().all()
    assert "equivalent" in repr(table)


@pytest.mark.filterwarnings("ignore::mlsem.SemWarning")
def test_a_scaled_difference_is_never_negative():
    fallbacks = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(
            rng.standard_t(2, (30, 1)) + rng.standard_t(2, (30, 6)), columns=list("abcdef")
        )
        models = ["F =~ a + b + c + d + e + f", "F =~ a + 2*b + c + d + e + f; b ~~ 0*c"]
        fits = [mlsem.cfa(model, data, estimator="MLR") for model in models]
        if all(fit.converged for fit in fits):
            table = mlsem.lrt(*fits)
            fallbacks += "Satorra (2000)" in table.attrs["title"]
            assert table.chisq_diff.iloc[1] > 0
    assert fallbacks


def test_wald_and_score_tests_of_a_regression_match_their_closed_forms():
    ols = sm.OLS(DATA.x1, sm.add_constant(DATA[["x2", "x3", "x4"]])).fit()
    wald = 2 * float(ols.f_test("x2 = x3, x4 = 0.1").fvalue) * 301 / ols.df_resid
    model, constraints = "x1 ~ a*x2 + b*x3 + c*x4", "a == b; c == 0.1"
    free = mlsem.sem(model, DATA)
    assert free.wald_test(constraints)[["chisq", "df"]].tolist() == pytest.approx([wald, 2])
    assert free.wald_test(f"{constraints}; 2*b == 2*a")["df"] == 2
    score = mlsem.sem(f"{model}; {constraints}", DATA).score_test()
    assert score.index.tolist() == ["total", "a == b", "c == 0.1"]
    assert score.chisq["total"] == pytest.approx(wald / (1 + wald / 301))


def test_the_score_test_of_an_added_parameter_is_its_modification_index():
    tests, indices = FIT.score_test(add="f =~ x9; x7 ~~ x8"), FIT.modindices()
    assert tests.chisq["f =~ x9"] == pytest.approx(row(indices, "f", "=~", "x9").mi)
    assert tests.df["total"] == 2
    assert indices.mi.is_monotonic_decreasing


def test_tests_that_are_refused():
    fit = mlsem.sem("x1 ~ slope*x2 + slope*x3 + b*x4", DATA)
    assert len(fit.score_test(release="slope")) == 2
    for call, message in [
        (lambda: fit.wald_test("slop == 0"), "Did you mean 'slope'"),
        (lambda: fit.wald_test("b > 0"), "equalities"),
        (lambda: fit.wald_test("b == b"), "already fixes"),
        (lambda: fit.score_test(release="b"), "no equality"),
        (lambda: fit.score_test(add="x1 ~ x4"), "already free"),
        (lambda: fit.wald_test("b == 1; b == 2"), "conflict"),
        (lambda: fit.score_test(add=["x1 ~ 1"]), "no means"),
        (FIT.score_test, "no equality"),
    ]:
        with pytest.raises(SemError, match=message):
            call()


def test_cluster_robust_errors_match_statsmodels():
    data = DATA.assign(team=mixed().team, w=mixed().w)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.team, "use_correction": False}}
    expected = sm.WLS(data.x1, sm.add_constant(data.x2), data.w).fit(**options).bse.x2
    fit = mlsem.sem("x1 ~ x2", data, cluster="team", sampling_weights="w")
    assert row(fit.estimates(), "x1", "~", "x2").se == pytest.approx(expected * np.sqrt(76 / 75))


@pytest.mark.parametrize(
    "options", [{"missing": "fiml"}, {"estimator": "MLR"}, {"information": "observed"}]
)
def test_standardized_residuals_are_z_values(options):
    # With one degree of freedom, each is the root of the test statistic.
    data = incomplete() if "missing" in options else DATA
    fit = mlsem.sem("x4 ~ x5; x5 ~ x7", data, fixed_x=False, **options)
    statistic = fit.fit_measures().get("chisq_scaled", chisq(fit))
    assert fit.residuals("standardized").loc["x4", "x7"] ** 2 == pytest.approx(statistic, rel=0.1)


def test_two_models_cannot_share_a_name():
    with pytest.raises(SemError, match="Two models are named 'a'"):
        mlsem.lrt({"a": FIT}, a=ORTHOGONAL)


@pytest.mark.parametrize("unit", [1e-4, 1e3, 1e6])
def test_the_test_of_uls_does_not_depend_on_a_common_unit(unit):
    fit = mlsem.cfa(M, DATA.filter(like="x") * unit, estimator="ULS")
    assert chisq(fit) == pytest.approx(74.526, abs=1e-3)


def test_a_few_clusters_get_a_warning():
    with pytest.warns(SemWarning, match="only 12 clusters"):
        mlsem.cfa(M, DATA, cluster="agemo")
