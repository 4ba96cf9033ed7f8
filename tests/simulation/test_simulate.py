import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import ITEMS, M, holzinger, mixed, row

TWO = "f =~ .7*x1 + .6*x2 + .8*x3; g =~ .7*x4 + .5*x5; g ~ .4*f"
LARGE = 200_000


def test_moments_are_those_of_the_algebra():
    model = f"{TWO}; x1 ~~ .5*x1; x1 ~~ .2*x4; g ~~ 2*g; x2 ~ 3*1; f ~ 1*1"
    loadings = np.array([[0.7, 0.6, 0.8, 0, 0], [0, 0, 0, 0.7, 0.5]])
    residuals = np.diag([0.5, 1, 1, 1, 1])
    residuals[0, 3] = residuals[3, 0] = 0.2
    cov = loadings.T @ [[1, 0.4], [0.4, 2.16]] @ loadings + residuals
    exact, drawn = mlsem.simulate(model, 50, 1, empirical=True), mlsem.simulate(model, LARGE, 1)
    np.testing.assert_allclose(exact.cov(ddof=0), cov, atol=1e-12)
    np.testing.assert_allclose(exact.mean(), [1, 0.4] @ loadings + [0, 3, 0, 0, 0], atol=1e-12)
    np.testing.assert_allclose(drawn.cov(), cov, atol=0.025)


def test_the_seed_decides():
    first, again, other = (mlsem.simulate(TWO, 20, seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_standardized_values_are_the_standardized_solution():
    data = mlsem.simulate(TWO, 100, 1, standardized=True, empirical=True)
    table = mlsem.sem("f =~ x1 + x2 + x3; g =~ x4 + x5; g ~ f", data).estimates()
    np.testing.assert_allclose(data.var(ddof=0), 1)
    np.testing.assert_allclose(table.std_all[:6], [0.7, 0.6, 0.8, 0.7, 0.5, 0.4], atol=1e-6)


def test_parameters_without_a_value_get_lavaan_s_and_a_warning():
    with pytest.warns(SemWarning, match=r"f =~ x2 \(1\), y ~ f \(0\)"):
        data = mlsem.simulate("f =~ x1 + x2 + start(.5)*x3; y ~ f + .5*z", 9, 1, empirical=True)
    np.testing.assert_allclose(data.cov(ddof=0).iloc[0], [2, 1, 0.5, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("n", "sizes"), [(101, {1: 50, 2: 51}), ([30, 70], {1: 30, 2: 70}), ({"b": 9, "a": 8}, None)]
)
def test_groups(n, sizes):
    data = mlsem.simulate("y ~ c(.2, .6)*x", n, 1, empirical=True)
    assert data.group.value_counts(sort=False).to_dict() == (sizes or n)
    table = mlsem.sem("y ~ x", data, group="group").estimates()
    np.testing.assert_allclose(table.est[table.op == "~"], [0.2, 0.6])


@pytest.mark.parametrize("options", [{}, {"group": "school", "group_equal": "loadings"}])
def test_a_fit_s_data_give_its_estimates_back(options):
    fit = mlsem.cfa(M, holzinger(), **options)
    data = mlsem.simulate(fit, seed=1, empirical=True)
    assert len(data) == 301
    np.testing.assert_allclose(data[ITEMS].mean(), holzinger()[ITEMS].mean())
    again = mlsem.cfa(M, data, **options)
    np.testing.assert_allclose(again.estimates().est, fit.estimates().est, atol=1e-6)


def test_ordinal_items_are_cut_at_their_thresholds():
    model = "f =~ .8*a + .7*b + .6*c; a | 1*t1; b | -1*t1 + .5*t2; c | 1*t1; c ~~ 3.64*c"
    data = mlsem.simulate(model, LARGE, 1)
    shares = [(data.a == 1).mean(), (data.b <= 2).mean(), (data.c == 1).mean()]
    np.testing.assert_allclose(shares, stats.norm.cdf([1, 0.5, 0.5]), atol=0.004)
    table = mlsem.cfa("f =~ a + b + c", data, std_lv=True).estimates()
    np.testing.assert_allclose(table.est[:3], [0.8, 0.7, 0.3], atol=0.025)


@pytest.mark.parametrize("parameterization", ["delta", "theta"])
def test_an_ordinal_fit_s_data_give_its_estimates_back(parameterization):
    model, options = (
        "g =~ x4 + x5 + x6 + x1 + x9; g ~ ageyr",
        {"parameterization": parameterization},
    )
    fit = mlsem.cfa(model, mixed(), ordered=["x1", "x4", "x5", "x6"], **options)
    data = mlsem.simulate(fit, 40_000, 1)
    assert list(data.x4.cat.categories) == [0, 1, 2, 3]
    again = mlsem.cfa(model, data, **options).estimates().query("se > 0")
    assert ((again.est - fit.estimates().est[again.index]).abs() < 3.5 * again.se).all()


def test_margins_have_their_shape_and_keep_the_covariances():
    shape = {"skewness": {"x1": 1.5, "x2": -1}, "kurtosis": {"x1": 4, "x2": 1.5, "x3": -0.8}}
    data = mlsem.simulate(TWO, 2 * LARGE, 1, standardized=True, **shape)
    np.testing.assert_allclose(stats.skew(data), [1.5, -1, 0, 0, 0], atol=0.03)
    np.testing.assert_allclose(stats.kurtosis(data), [4, 1.5, -0.8, 0, 0], atol=0.2)
    np.testing.assert_allclose(data.cov().iloc[0, :3], [1, 0.42, 0.56], atol=0.008)


def test_missing_values():
    anywhere = mlsem.simulate(TWO, LARGE, 1, missing_rate={"x2": 0.3})
    np.testing.assert_allclose(anywhere.isna().mean(), [0, 0.3, 0, 0, 0], atol=0.004)
    assert anywhere.x1[anywhere.x2.isna()].mean() == pytest.approx(0, abs=0.02)
    caused = mlsem.simulate(TWO, LARGE, 1, missing_rate=0.3, missing_by="x1")
    np.testing.assert_allclose(caused.isna().mean(), [0, 0.3, 0.3, 0.3, 0.3], atol=0.004)
    assert caused.x2.mean() < -0.08  # and FIML, which needs them missing at random, corrects that
    fiml = mlsem.sem("x2 ~ x1", caused, missing="fiml").estimates()
    assert row(fiml, "x2", "~1").est == pytest.approx(0, abs=0.01)


def test_products_are_products():
    population = "m ~ .5*x + .3*x:z; y ~ .4*m + .2*m:z + .1*z; x ~~ .3*z; z ~ 1*1"
    model = "m ~ x + x:z; y ~ m + m:z + z"
    fit = mlsem.sem(model, data := mlsem.simulate(population, LARGE, 1))
    assert sorted(data) == ["m", "x", "y", "z"]
    for each in (fit, mlsem.sem(model, mlsem.simulate(fit, seed=2))):
        np.testing.assert_allclose(each.estimates().est[:5], [0.5, 0.3, 0.4, 0.2, 0.1], atol=0.012)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("y ~ 1.2*x", {"standardized": True}, "y cannot have a variance of 1"),
        ("x ~~ 2*y", {}, "not positive definite"),
        ("x ~~ -1*x", {}, "variance of x is negative"),
        ("x ~~ 0*x", {}, "x has no variance"),
        ("x ~ 2*y; y ~ .9*x", {}, "no equilibrium"),
        ("x | 1*t1 + 0*t2", {}, "must rise"),
        ("f =~ 1*x; f | 0*t1", {}, "for ordinal outcomes"),
        ("y ~ 1*x", {"n": 1e300}, "limit"),
        ("y ~ 1*x", {"kurtosis": pd.Series([1, 2])}, "'0' is not"),
        ("y ~ a*x; a == 1", {}, "values, not constraints"),
        ("y ~ 1*C(x)", {}, "cannot be simulated"),
        ("y ~ 1*x:z", {}, "needs 'x'"),
        ("y ~ c(1, 2)*x", {"n": [9, 9, 9]}, "3 groups"),
        ("y ~ 1*x", {"n": 0}, "n must be"),
        ("y ~ 1*x", {"n": None}, "Give n"),
        ("y ~ 1*x", {"n": 10**10}, "limit"),
        ("y ~ 1*x", {"skewness": 3, "kurtosis": 3}, "cannot be given a skewness"),
        ("y ~ 9*x", {"skewness": {"x": 2, "y": -2}, "kurtosis": 7}, "cannot reach"),
        ("y ~ 1*x", {"skewness": {"w": 1}}, "'w' is not"),
        ("y ~ 1*x", {"missing_rate": 20}, "is a share"),
        ("y ~ 1*x", {"missing_by": "x"}, "needs missing_rate"),
        ("y ~ 1*x", {"missing": 0.1}, "Did you mean 'missing_"),
    ],
)
def test_refusals(model, options, words):
    with pytest.raises(SemError, match=words):
        mlsem.simulate(model, **{"n": 50} | options)


def test_a_categorical_predictor_is_refused():
    with pytest.raises(SemError, match="'school' cannot be simulated"):
        mlsem.simulate(mlsem.sem("x1 ~ school", holzinger()))


def test_labels_of_ordered_categories_come_back():
    levels = ["low", "mid", "high"]
    data = holzinger().assign(x4=lambda d: pd.qcut(d.x4, 3, labels=levels))
    drawn = mlsem.simulate(mlsem.cfa("g =~ x4 + x5 + x6", data), 5000, 1, missing_rate=0.1)
    assert list(drawn.x4.cat.categories) == levels
    assert drawn.x4.isna().mean() == pytest.approx(0.1, abs=0.015)
