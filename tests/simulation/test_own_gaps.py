"""Samples from a fit lack the values that its own rows lack."""

import numpy as np
import pytest
from scipy import stats

import mlsem
from mlsem import SemWarning
from tests.examples import M, incomplete, row

WHOLE = mlsem.simulate("y ~ 0.25*x", 400, seed=1)
RANDOM = WHOLE.assign(y=WHOLE.y.where(WHOLE.index % 4 == 0))
SELECTED = WHOLE.assign(y=WHOLE.y.where(WHOLE.x > WHOLE.x.median()))
FIT = mlsem.sem("y ~ x", RANDOM, missing="fiml")


@pytest.mark.parametrize("data", [RANDOM, SELECTED])
def test_a_study_of_a_fit_has_the_error_of_its_complete_rows(data):
    fit, seen = mlsem.sem("y ~ x", data, missing="fiml"), data.dropna()
    study = mlsem.monte_carlo(fit, replications=60, seed=1)
    errors = study.estimates().query("op == '~'").se
    assert errors.mean() == pytest.approx(stats.linregress(seen.x, seen.y).stderr, rel=0.12)


def test_a_missing_rate_replaces_the_gaps():
    assert mlsem.simulate(FIT, seed=1).isna().sum().to_dict() == {"y": 300, "x": 0}
    assert mlsem.simulate(FIT, 1001, seed=1).y.isna().mean() == pytest.approx(0.75, abs=0.03)
    assert mlsem.simulate(FIT, seed=1, missing_rate={"x": 0.5}).y.notna().all()
    for options in ({"missing_rate": 0}, {"empirical": True}):
        assert mlsem.simulate(FIT, seed=1, **options).notna().all(axis=None)


def test_each_group_of_a_pairwise_fit_keeps_its_patterns():
    data = incomplete().assign(x1=lambda x: (x.x1 // 2.5).clip(1, 2))
    fit = mlsem.cfa(M, data, ordered=["x1"], missing="pairwise", group="sex")
    drawn = mlsem.simulate(fit, seed=1)
    found, real = (x[drawn.columns].isna().assign(sex=x.sex).value_counts() for x in (drawn, data))
    assert found.to_dict() == real.to_dict()


def test_other_models_treat_the_gaps_as_the_fit_did_unless_told():
    def rows_used(**options):
        study = mlsem.monte_carlo(FIT, "y ~ x", replications=2, seed=1, **options)
        return study.fit_measures().ntotal.tolist()

    assert rows_used() == [400, 400]
    assert rows_used(missing="listwise") == [100, 100]


def test_power_counts_the_gaps():
    slope, residual = (row(FIT.estimates(), "y", *x).est for x in (("~", "x"), ("~~", "y")))
    per_row = np.log1p(slope**2 * RANDOM.x.var(ddof=0) / residual)
    found = mlsem.power_satorra_saris(FIT, "y ~ 0*x", 400).noncentrality.item()
    assert found == pytest.approx(100 * per_row)
    whole = mlsem.power_satorra_saris(FIT, "y ~ 0*x", 400, complete=True).noncentrality.item()
    assert whole == pytest.approx(400 * per_row)
    with pytest.warns(SemWarning, match="dropped"):
        listwise = mlsem.power_satorra_saris(FIT, "y ~ 0*x", 400, missing="listwise")
    assert listwise.noncentrality.item() == pytest.approx(found)
