import numpy as np
import pytest

import mlsem
from benchmarks.models import factor_model
from mlsem import SemError, SemWarning
from tests.examples import M, holzinger, mixed

DATA = holzinger()
STEPS = mlsem.invariance(M, DATA, group="school")


def test_the_ladder_has_lavaan_s_figures():
    table = STEPS.table
    assert table.index.tolist() == ["configural", "metric", "scalar", "strict"]
    assert table.chisq.tolist() == pytest.approx([115.851, 124.044, 164.103, 181.511], abs=1e-3)
    assert table.df_diff.tolist()[1:] == [6, 6, 9]
    for name in ("cfi", "rmsea", "srmr"):
        change = (
            STEPS.fits["scalar"].fit_measures()[name] - STEPS.fits["metric"].fit_measures()[name]
        )
        assert table[f"{name}_diff"]["scalar"] == pytest.approx(change)


def test_the_failing_intercepts_come_first_with_holm_s_adjustment():
    scalar = STEPS.equalities.query("step == 'scalar'")
    assert scalar.parameter.tolist()[:2] == ["x3 ~1", "x7 ~1"]
    assert scalar.chisq.iloc[0] == pytest.approx(19.193, abs=1e-3)
    assert scalar.pvalue_adjusted.tolist()[:2] == pytest.approx(
        (scalar.pvalue[:2] * [9, 8]).tolist()
    )
    assert "x3 ~1" in STEPS.summary()


def test_freeing_them_restores_scalar_invariance():
    partial = mlsem.invariance(M, DATA, group="school", group_partial=["x3 ~ 1", "x7 ~ 1"])
    assert partial.table.pvalue["scalar"] > 0.05
    assert "x3 ~1" not in partial.equalities.parameter.tolist()


def test_a_marker_that_differs_is_found_among_three_groups():
    model, data = factor_model(1, 6, 900)
    data = data.assign(third=data.index % 3, y1=data.y1.where(data.index % 3 > 0, 2 * data.y1 - 3))
    first = mlsem.invariance(model, data, group="third").equalities.iloc[0]
    assert first[["step", "parameter", "df"]].tolist() == ["metric", "f1 =~ y1", 2]


def test_scaled_steps_use_the_scaled_difference():
    steps = mlsem.invariance("g =~ x4 + x5 + x6", mixed(), group="sex", ordered=True)
    assert steps.table.index.tolist() == ["configural", "thresholds", "metric", "scalar", "strict"]
    test = mlsem.lrt(steps.fits["thresholds"], steps.fits["metric"])
    assert steps.table.chisq_diff["metric"] == pytest.approx(test.chisq_diff.iloc[1])


@pytest.mark.parametrize("options", [{}, {"group": "sex", "group_equal": "loadings"}])
def test_refusals(options):
    with pytest.raises(SemError, match="group"):
        mlsem.invariance(M, DATA, **options)


def test_binary_items_with_unequal_residuals_fail_only_the_strict_step():
    rng, group = np.random.default_rng(1), np.arange(4000) % 2
    noise = rng.normal(size=(4000, 5)) * np.where(group[:, None], [1, 2, 0.5, 1, 1], 1)
    responses = rng.normal(0.5 * group)[:, None] + noise > [-0.5, 0, 0.5, 1, -1]
    data = dict(zip("abcde", responses.T, strict=True), g=group)
    table = mlsem.invariance("f =~ a + b + c + d + e", data, group="g", ordered=True).table
    assert table.index.tolist() == ["configural", "scalar", "strict"]
    assert table.pvalue["strict"] < 1e-6 < 0.05 < table.pvalue["scalar"]


def test_a_marker_cannot_be_exempted_in_silence():
    with pytest.raises(SemError, match="List another indicator first"):
        mlsem.invariance(M, DATA, group="school", group_partial="f =~ x1")


def test_a_step_that_is_not_identified_has_no_test():
    with pytest.warns(SemWarning, match="not identified"):
        table = mlsem.invariance(f"{M}; G =~ f + g + h", DATA, group="school").table
    assert table.pvalue.notna().tolist() == [False, True, False, False]
