import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import ITEMS, M, holzinger, with_moments
from tests.exploratory.record import BIFACTOR

DATA = holzinger()
CUT = DATA.assign(**{x: pd.qcut(DATA[x], 4, labels=False) for x in ITEMS})
LEVEL = "i =~ 1*x1 + 1*x2 + 1*x3 + 1*x4"
OCCASIONS = with_moments(1 + 0.2 * np.outer(range(4), range(4)) + np.eye(4))


def test_ave_under_theta_is_semtools_figure_under_delta():
    fit = mlsem.cfa(M, CUT, ordered=True, parameterization="theta")
    assert_allclose(fit.reliability().ave, [0.355, 0.741, 0.444], atol=5e-4)


@pytest.mark.filterwarnings("ignore:.*both ordinal and continuous")
@pytest.mark.parametrize("obs_var", [False, True])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (M + "; G =~ f + g + h", {"ordered": True}),
        (M + "; f + g + h ~ sex", {"ordered": True}),
        (M, {"ordered": ITEMS[:5]}),
        (M, {"ordered": True, "group": "sex", "group_equal": ["thresholds", "loadings"]}),
    ],
)
def test_no_figure_depends_on_the_scaling(model, options, obs_var):
    usual = mlsem.cfa(model, CUT, **options).reliability(obs_var)
    for scaling in ({"std_lv": True}, {"parameterization": "theta"}, {"effect_coding": "loadings"}):
        other = mlsem.cfa(model, CUT, **options, **scaling).reliability(obs_var)
        assert_allclose(other, usual, atol=1e-5)


def test_a_bifactor_model_has_the_omegas_of_papers():
    fit = mlsem.cfa(BIFACTOR, DATA, orthogonal=True, std_lv=True)
    table, cov = fit.reliability(), fit.implied()
    loadings = fit.estimates().query("op == '=~'").pivot(index="rhs", columns="lhs", values="est")
    whole = loadings.sum() ** 2 / cov.sum(axis=None)
    speed = loadings.loc["x7":].sum() ** 2 / cov.loc["x7":, "x7":].sum(axis=None)
    kinds = ["omega", "omega_total", "omega_h", "omega_hs"]
    assert_allclose(table.loc["G", kinds], [whole.sum(), whole.sum(), whole["G"], np.nan])
    assert_allclose(table.loc["h", kinds], [speed.sum(), speed.sum(), np.nan, speed["h"]])


def test_a_second_order_model_has_the_omegas_of_its_schmid_leiman_form():
    fit = mlsem.cfa(M + "; G =~ f + g + h", DATA)
    table, explained = fit.reliability(), fit.rsquare()[["f", "g", "h"]]
    assert_allclose(table.omega_hs[:3], table.omega[:3] * (1 - explained))
    residual = fit.implied().to_numpy().diagonal() @ (1 - fit.rsquare()[ITEMS])
    assert table.omega["G"] == pytest.approx(1 - residual / fit.implied().sum(axis=None))


def test_a_subscale_that_correlates_with_the_general_factor_has_no_hierarchical_omega():
    fit = mlsem.cfa(BIFACTOR + "; G ~~ 0.2*g", DATA, orthogonal=True, std_lv=True)
    with pytest.warns(SemWarning, match="no hierarchical omega for G, g:"):
        table = fit.reliability()
    assert table.omega_h.isna().all() and table.omega_hs.notna().tolist() == [False, False, True]


@pytest.mark.filterwarnings("ignore::mlsem.SemWarning")
@pytest.mark.parametrize(
    ("function", "rest"),
    [
        (mlsem.growth, ""),
        (mlsem.growth, "s =~ 0*x1 + 1*x2 + 2*x3 + 3*x4"),
        (mlsem.sem, "s =~ 1*x1 + 2*x2 + 3*x3 + 4*x4; i ~~ 0*s"),
        (mlsem.sem, "s =~ 0*x1 + x2 + x3 + 1*x4; i ~~ 0.1*s"),
        (mlsem.sem, ";".join(f"w{x} =~ 1*{x}; {x} ~~ 0*{x}; i ~~ 0*w{x}" for x in ITEMS[:4])),
    ],
)
def test_growth_factors_are_refused(function, rest):
    fit = function(f"{LEVEL}\n{rest}", OCCASIONS, orthogonal="w" in rest)
    with pytest.raises(SemError, match="growth or panel model"):
        fit.reliability()


def test_equal_loadings_are_no_growth():
    table = mlsem.cfa(LEVEL, with_moments(1 + np.eye(4))).reliability()
    assert_allclose(table.loc["i", ["alpha", "omega"]], 0.8)


@pytest.mark.filterwarnings("ignore::mlsem.SemWarning")
def test_the_scales_under_a_growth_curve_keep_their_rows():
    model = M + "; i =~ 1*f + 1*g + 1*h; s =~ 0*f + 1*g + 2*h"
    table = mlsem.sem(model, DATA).reliability()
    assert table.index.tolist() == ["f", "g", "h"] and "omega_h" not in table


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("unit", [1, 100])
@pytest.mark.parametrize(
    ("loadings", "named"),
    [
        ([0.4, 0.4, 0.4, -0.8, -0.8], "x4, x5"),
        ([-0.8, 0.4, 0.4], "x1"),
        ([0.7, 0.7, -0.4, -0.4], "x3, x4"),
    ],
)
def test_the_advice_is_to_reverse_the_minority(loadings, named, unit, sign):
    common = np.outer(loadings, loadings)
    rows = with_moments(common + np.diag(1 - common.diagonal()))
    model = f"f =~ {sign}*" + " + ".join(rows)
    with pytest.warns(SemWarning, match=f"loading of {named} on.*reverse"):
        mlsem.cfa(model, rows.assign(x3=rows.x3 * unit)).reliability()
