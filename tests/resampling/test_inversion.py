"""An interval from draws has the p-value that inverts it, and lost samples name their cause."""

import numpy as np
import pytest

import mlsem
from mlsem import SemWarning
from tests.examples import holzinger, mixed, row

DATA = holzinger().head(50)
MEDIATION = "x4 ~ a*x1; x6 ~ b*x4 + x1; ab := a*b"
FIT = mlsem.sem(MEDIATION, DATA, se="bootstrap", bootstrap=400, seed=1)
BOOT = mlsem.sem(MEDIATION, DATA).bootstrap(400, seed=1)


@pytest.mark.parametrize(
    "table",
    [
        FIT.estimates,
        FIT.standardized,
        FIT.effects,
        lambda **level: FIT.effects(interval="montecarlo", seed=1, **level),
        lambda **level: BOOT.estimates("bca", **level),
        lambda **level: BOOT.standardized(method="bca", **level),
    ],
)
def test_at_the_level_of_its_pvalue_an_interval_reaches_zero(table):
    inside = table().query("0.02 < pvalue < 0.99")
    assert len(inside)
    for i, found in inside.iterrows():
        limits = table(level=1 - found.pvalue).loc[i, ["ci_lower", "ci_upper"]]
        assert np.abs(limits).min() < 1e-9 * found.se
    tested = table().dropna(subset="pvalue")
    assert ((tested.pvalue < 0.05) == (tested.ci_lower * tested.ci_upper > 0)).all()


def test_the_pvalue_is_twice_the_share_of_draws_beyond_zero():
    draws, found = BOOT.draws(), FIT.estimates()
    beyond = min((draws["x6 ~ x1"] < 0).mean(), (draws["x6 ~ x1"] > 0).mean())
    assert row(found, "x6", "~", "x1").pvalue == pytest.approx(2 * beyond, abs=2 / 400)
    assert row(found, "x6", "~~", "x6").pvalue == pytest.approx(2 / 401)


def test_every_output_has_the_one_pvalue_and_names_its_method():
    pvalue = row(FIT.estimates(), "ab", ":=").pvalue
    effects = FIT.effects("x1", "x6").set_index("effect")
    assert effects.pvalue["indirect"] == pytest.approx(pvalue)
    for text in (FIT.summary(), BOOT.summary(), str(FIT.estimates_table(digits=3))):
        assert f"{pvalue:.3f}"[1:] in next(x for x in text.splitlines() if x.split()[:1] == ["ab"])
        assert "Percentile bootstrap intervals from 400 draws" in " ".join(text.split())
    assert "BCa bootstrap intervals" in BOOT.summary("bca")


def test_dropped_resamples_name_their_cause():
    data = mixed().assign(x4=lambda x: x.x4.mask(x.index < 2, 4))
    fit = mlsem.cfa("g =~ x4 + x5 + x6", data, ordered=True)
    cause = r"Causes: the item 'x4' has no case of the category 4 \((\d+)\)"
    with pytest.warns(SemWarning, match=cause) as caught:
        boot = fit.bootstrap(40, seed=1)
    assert f"({boot.n_failed})" in str(caught[0].message)
    with pytest.warns(SemWarning, match="could not be fitted.*" + cause):
        mlsem.monte_carlo(fit, replications=40, seed=1)


def test_replications_without_an_optimum_name_what_runs_away():
    population, model = "f =~ 0.3*a + 0.3*b + 0.3*c", "f =~ a + b + c"
    with pytest.warns(SemWarning) as caught:
        mlsem.monte_carlo(population, model, n=40, replications=20, seed=1)
    assert any("runs away" in str(x.message) for x in caught)
