"""A product of an outcome gets a regression of its own, which nothing may count or show."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import mlsem
from tests.examples import holzinger, incomplete, mixed

H = holzinger()
PLAIN = "x4 ~ x7; x6 ~ x4 + x9 + x1"
PRODUCT = PLAIN + " + x4:x9"
OPTIONS = [
    {},
    {"estimator": "MLR"},
    {"estimator": "MLM"},
    {"estimator": "GLS"},
    {"missing": "fiml"},
    {"group": "school", "group_equal": ["regressions"]},
    {"fixed_x": False},
]


def loglik(*formulas, data=H):
    return sum(smf.ols(formula, data).fit().llf for formula in formulas)


def test_the_measures_are_those_of_the_regressions_as_written():
    got = mlsem.sem(PRODUCT, H).fit_measures()
    own = loglik(*PRODUCT.split(";"))
    best = loglik("x4 ~ x7 + x9 + x1", "x6 ~ x7 + x1 + x4 * x9")
    chisq, baseline = 2 * (best - own), 2 * (best - loglik("x4 ~ 1", "x6 ~ 1"))
    expected = {
        "npar": 7,
        "logl": own,
        "unrestricted_logl": best,
        "aic": 14 - 2 * own,
        "bic": 7 * np.log(len(H)) - 2 * own,
        "chisq": chisq,
        "df": 3,
        "baseline_chisq": baseline,
        "baseline_df": 8,
        "cfi": 1 - (chisq - 3) / (baseline - 8),
        "tli": 1 - (chisq / 3 - 1) / (baseline / 8 - 1),
    }
    assert_allclose(got[list(expected)], list(expected.values()), rtol=1e-7)


def test_groups_add_up():
    got = mlsem.sem(PRODUCT, H, group="school").fit_measures(["logl", "npar", "baseline_chisq"])
    parts = [mlsem.sem(PRODUCT, x, meanstructure=True) for _, x in H.groupby("school")]
    assert_allclose(got, sum(fit.fit_measures()[got.index] for fit in parts))


@pytest.mark.parametrize("options", [{}, {"estimator": "MLR"}, {"sampling_weights": "w"}])
def test_a_product_held_at_zero_changes_neither_the_likelihood_nor_the_residuals(options):
    data = H.assign(w=mixed().w)
    plain, zero = (mlsem.sem(x, data, **options) for x in (PLAIN, PLAIN + " + 0*x4:x9"))
    same = "^(npar|logl|aic|bic2?|s?rmr|crmr|scaling_factor_h0)$"
    assert_allclose(*(fit.fit_measures().filter(regex=same) for fit in (plain, zero)), rtol=1e-6)
    assert_allclose(plain.residuals("normalized"), zero.residuals("normalized"), atol=1e-5)
    assert_allclose(plain.vcov(), zero.vcov(), atol=1e-7)


@pytest.mark.filterwarnings("ignore:Some rows lack")
@pytest.mark.parametrize("options", [*OPTIONS, {"missing": "ml.x", "estimator": "MLR"}])
def test_no_measure_depends_on_the_origins(options):
    data = incomplete() if options.get("missing") == "ml.x" else H
    fits = [
        mlsem.sem(PRODUCT, x, **options)
        for x in (data, data.assign(x4=data.x4 + 200, x9=data.x9 - 30))
    ]
    first, second = (fit.fit_measures().filter(regex="^(?!.*(lisrel|pgfi))") for fit in fits)
    assert_allclose(first, second, rtol=1e-4, atol=1e-6)


def test_fiml_is_continuous_as_the_first_gap_appears():
    gap = H.assign(x4=H.x4.mask(H.index == 100))
    with pytest.warns(mlsem.SemWarning, match="Some rows lack"):
        got = mlsem.sem(PRODUCT, gap, missing="fiml").fit_measures()
    whole = mlsem.sem(PRODUCT, H, missing="fiml").fit_measures()
    names = ["npar", "logl", "baseline_chisq", "baseline_df", "cfi", "cfi_robust", "srmr"]
    assert_allclose(got[names], whole[names], rtol=0.01)


def test_two_products_give_one_test_in_any_order():
    lines = ["x4 + x5 ~ x1", "x6 ~ x4 + x9 + x4:x9", "x8 ~ x5 + x9 + x5:x9"]
    first, second = (mlsem.sem("\n".join(x), H).fit_measures() for x in (lines, lines[::-1]))
    assert_allclose(first, second, rtol=1e-5, atol=1e-9)


def test_a_moderator_named_in_a_covariance_changes_nothing_but_the_moments_estimated():
    model = "x6 ~ x1 + x9 + x1:x9; x5 ~ x6"
    given, named = (mlsem.sem(x, H) for x in (model, model + "; x1 ~~ x9"))
    assert_allclose(*(fit.fit_measures(["chisq", "df"]) for fit in (given, named)))
    slopes = [fit.estimates().query("op == '~'")[["est", "se"]] for fit in (given, named)]
    assert_allclose(*slopes, rtol=1e-5)


def test_no_table_shows_the_regression():
    model = "x4 ~ a*x7; x6 ~ b*x4 + x9 + x1 + x4:x9; ab := a*b"
    fit = mlsem.sem(model, H, meanstructure=True)
    bootstrap, study = fit.bootstrap(20, seed=1), mlsem.monte_carlo(fit, replications=3, seed=1)
    frames = [fit.estimates(), fit.standardized(), bootstrap.estimates(), fit.modindices()]
    for frame in (*frames, study.parameters(), study.estimates()):
        assert "x4:x9" not in set(frame.lhs)
        assert set(frame.query("rhs == 'x4:x9'").lhs) <= {"x6"}
    assert fit.estimates().index.tolist() == list(range(bootstrap.draws().shape[1]))
    assert study.parameters().lhs.iloc[-1] == "ab"
    assert fit.profile("ab").est.item() == fit.estimates().est.iloc[-1]
    assert fit.rsquare().index.tolist() == ["x4", "x6"]
    assert "x4:x9" not in fit.residuals()
    assert len(fit.vcov()) == fit.fit_measures()["npar"] == 9
    assert fit.summary().count("x4:x9") == 1


def test_the_regression_makes_no_indicator_a_predictor():
    fit = mlsem.sem("f =~ x1 + x2 + x3; x4 ~ f; x6 ~ x4 + x9 + x4:x9; f ~~ x9", H)
    paths = fit.modindices().query("op == '~'")
    effects = fit.effects("f", at={"x9": 5})
    assert not {"x1", "x2", "x3"} & {*paths.lhs, *paths.rhs, *effects.outcome}


def test_modifications_close_no_loop_through_the_product_and_ignore_the_origins():
    first, second = (mlsem.sem(PRODUCT, x).modindices() for x in (H, H.assign(x9=H.x9 + 50)))
    first = first.query("mi > 1")
    assert_allclose(first[["mi", "sepc_all"]], second[["mi", "sepc_all"]][: len(first)], 1e-4)
    assert first.query("op == '~' and rhs == 'x6'").lhs.tolist() == ["x1"]
    change = 2 * (loglik("x4 ~ x7 + x1") - loglik("x4 ~ x7"))
    assert_allclose(first.query("lhs == 'x4' and rhs == 'x1'").mi, change, rtol=0.1)
