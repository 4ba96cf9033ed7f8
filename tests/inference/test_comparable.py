import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import mlsem
from tests.examples import holzinger, incomplete

H = holzinger()
BASE = "x6 ~ x1 + x4"


@pytest.mark.parametrize(
    "models",
    [
        ("x6 ~ bs(x1, df=5)", "x6 ~ bs(x1, df=8)"),
        (BASE, "x6 ~ x9 + school"),
        ("x4 ~ x7; x6 ~ x4 + x9", "x4 ~ x7; x6 ~ x4 + x9 + x4:x9"),
    ],
)
def test_conditional_likelihoods_of_the_same_outcomes_are_compared(models):
    fits = mlsem.sem(models[0], H), mlsem.sem(models[1], H[::-1])
    expected = [sum(smf.ols(x, H).fit().aic for x in model.split(";")) for model in models]
    assert_allclose(np.diff(mlsem.fit_table(*fits).loc["aic"]), np.diff(expected), rtol=1e-6)
    assert "cannot be compared" not in mlsem.measures_table(*fits).note


@pytest.mark.filterwarnings("ignore:.*rows were dropped")
def test_gaps_do_not_hide_that_the_outcomes_are_the_same():
    data = incomplete().dropna(subset=["x1", "x9"])
    fits = [mlsem.sem(f"x4 + x5 + x6 ~ {x}", data, missing="fiml") for x in ("x1", "x9")]
    assert "cannot be compared" not in mlsem.measures_table(*fits).note


@pytest.mark.parametrize(
    ("model", "data", "options", "reason"),
    [
        ("x5 ~ x1 + x4", H, {}, "only one includes x5, x6"),
        ("x6 ~ x1 + x4; x4 ~ x1", H, {}, "only one includes x4"),
        (BASE, H, {"fixed_x": False}, "only one includes x1, x4"),
        (BASE, H[:200], {}, "different rows"),
        (BASE, H.assign(x6=np.log(H.x6)), {}, "moments of 'x6' differ"),
        (BASE, H, {"meanstructure": True}, "same meanstructure"),
    ],
)
def test_other_likelihoods_are_flagged(model, data, options, reason):
    fits = mlsem.sem(BASE, H), mlsem.sem(model, data, **options)
    with pytest.warns(mlsem.SemWarning, match=reason):
        mlsem.fit_table(*fits)
    assert "cannot be compared" in mlsem.measures_table(*fits).note
