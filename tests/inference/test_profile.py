import numpy as np
import pytest
from scipy import optimize, stats

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import M, chisq, holzinger, with_moments

DATA, CRITICAL = holzinger(), stats.chi2.ppf(0.95, 1)


def limits(fit, name, **options):
    return fit.profile(name, **options)[["ci_lower", "ci_upper"]].iloc[0].tolist()


def test_a_variance_has_the_closed_form():
    data, variance = DATA.head(20), DATA.x1.head(20).var(ddof=0)
    roots = [
        optimize.brentq(lambda r: 20 * (1 / r + np.log(r) - 1) - stats.chi2.ppf(0.9, 1), *span)
        for span in [(0.1, 1), (1, 10)]
    ]
    assert limits(mlsem.sem("x1 ~~ x1", data), "x1 ~~ x1", level=0.9) == pytest.approx(
        np.multiply(roots, variance), rel=1e-5
    )


def test_fixing_a_loading_at_a_limit_costs_the_critical_value():
    fit = mlsem.cfa(M, DATA)
    for limit in limits(fit, "h =~ x9"):
        assert chisq(mlsem.cfa(f"{M}; h =~ {limit}*x9", DATA)) - chisq(fit) == pytest.approx(
            CRITICAL, abs=1e-3
        )


def test_a_product_matches_a_search_over_its_factors():
    data = DATA.head(60)
    for limit in limits(mlsem.sem("x4 ~ a*x1; x6 ~ b*x4 + x1; ab := a*b", data), "ab"):

        def cost(b, limit=limit):
            return chisq(mlsem.sem(f"x4 ~ {limit / b}*x1; x6 ~ {b}*x4 + x1", data))

        assert optimize.minimize_scalar(cost, bounds=(0.1, 2)).fun == pytest.approx(
            CRITICAL, abs=1e-3
        )


def test_robust_intervals_have_about_the_robust_width():
    fit = mlsem.sem("x1 ~ x2", DATA.assign(x1=DATA.x1 * (DATA.x2 - 6) ** 2), estimator="MLR")
    assert limits(fit, "x1 ~ x2") == pytest.approx(
        fit.estimates()[["ci_lower", "ci_upper"]].iloc[0].tolist(), abs=0.1
    )


def test_a_bound_ends_the_interval():
    fit = mlsem.sem("x1 ~ a*x7; a > 0", DATA)
    assert limits(fit, "a") == pytest.approx(
        [0, limits(mlsem.sem("x1 ~ a*x7", DATA), "a")[1]], abs=1e-5
    )


def test_a_limit_that_the_data_do_not_set_is_infinite():
    fit = mlsem.sem(
        "x1 ~ a*x2 + b*x3; ratio := a/b",
        with_moments(np.array([[1, 0.5, 0.05], [0.5, 1, 0], [0.05, 0, 1]])),
    )
    with pytest.warns(SemWarning, match="no finite limit to ratio"):
        assert limits(fit, "ratio")[1] == np.inf


def test_every_group_gets_a_row_and_names_are_checked():
    fit = mlsem.sem("x1 ~ x2", DATA, group="school")
    assert fit.profile("x1 ~ x2").group.tolist() == ["Pasteur", "Grant-White"]
    with pytest.raises(SemError, match="Did you mean 'x1 ~ x2'"):
        fit.profile("x1 ~ x22")


def test_the_end_of_a_function_s_range_is_its_limit_with_a_warning():
    with pytest.warns(SemWarning, match="could not take q past"):
        assert limits(mlsem.sem("x1 ~ a*x7; q := a^2", DATA), "q")[0] == pytest.approx(0, abs=1e-5)
