"""The recorded figures are from semTools 0.5-7."""

import pytest

import mlsem
from mlsem import SemError
from tests.examples import M, holzinger

POPULATION = "f =~ .7*x1 + .7*x2 + .7*x3; g =~ .7*x4 + .7*x5 + .7*x6; f ~~ .2*g"
CFA = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"


def test_rmsea():
    assert mlsem.power_rmsea(20, 200).power.item() == pytest.approx(0.454368, abs=1e-6)
    not_close = mlsem.power_rmsea(20, [200], alternative=0.01, n_groups=2)
    assert not_close.power.item() == pytest.approx(0.1483582, abs=1e-6)
    assert mlsem.power_rmsea(20).n.item() == 434
    assert mlsem.power_rmsea(100, power=[0.9], alternative=0.01).n.item() == 213


def test_a_fit_gives_its_degrees_of_freedom_and_groups():
    fit = mlsem.cfa(M, holzinger(), group="school")
    assert mlsem.power_rmsea(fit, null=0).equals(mlsem.power_rmsea(48, null=0, n_groups=2))


def test_satorra_saris():
    test = {"model": f"{CFA}; f ~~ 0*g", "standardized": True}
    table = mlsem.power_satorra_saris(POPULATION, n=200, against=CFA, **test)
    assert table.power.item() == pytest.approx(0.5602894, abs=1e-6)
    overall = mlsem.power_satorra_saris(POPULATION, n=200, **test)
    assert (overall.df.item(), overall.noncentrality.item()) == (
        9,
        pytest.approx(table.noncentrality[0]),
    )
    n = mlsem.power_satorra_saris(POPULATION, power=0.9, **test).n.item()
    short, enough = mlsem.power_satorra_saris(POPULATION, n=[n - 1, n], **test).power
    assert short < 0.9 <= enough


def test_satorra_saris_with_unequal_groups_is_near_the_simulation():
    population, equal = "y ~ c(.2, .5)*x", {"model": "y ~ x", "group_equal": "regressions"}
    analytic = mlsem.power_satorra_saris(population, equal, 400, shares=[1, 3]).power.item()
    simulated = mlsem.monte_carlo(population, {"equal": equal}, [(100, 300)], 800, seed=1).tests()
    assert simulated.power.item() == pytest.approx(analytic, abs=3 * simulated.power_mcse.item())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": CFA}, "as good as true"),
        ({"n": 100, "power": 0.8}, "not both"),
        ({"estimator": "MLM"}, "use monte_carlo"),
        ({"model": CFA, "against": f"{CFA}; f ~~ 0*g"}, "more degrees of freedom"),
        ({"against": "f =~ x1 + x2 + x4; g =~ x3 + x5 + x6"}, "not nested"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(SemError, match=words):
        mlsem.power_satorra_saris(POPULATION, **{"model": f"{CFA}; f ~~ 0*g"} | options)
