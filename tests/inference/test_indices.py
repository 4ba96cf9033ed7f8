"""Indices where features meet. The figures are lavaan's."""

import numpy as np
import pandas as pd
import pytest

import mlsem
from tests.examples import ITEMS, M, holzinger, incomplete, row, with_moments

DATA = holzinger()
QUARTILES = DATA.assign(**{name: pd.qcut(DATA[name], 4, labels=False) for name in ITEMS})


def test_robust_indices_under_fiml_need_no_gap():
    fit = mlsem.cfa(M, DATA, estimator="MLR", missing="fiml")
    assert fit.fit_measures()["rmsea_robust"] == pytest.approx(0.09137, abs=5e-6)
    assert fit.fit_measures()["gfi"] == pytest.approx(0.9566992)


def test_robust_indices_of_ordinal_items_count_a_nonlinear_equality():
    model = f"{M}; f ~~ v1*f; h ~~ v2*h; f ~~ c*h; c == 0.85*sqrt(v1*v2)"
    measures = mlsem.cfa(model, QUARTILES, ordered=True).fit_measures()
    assert measures[["rmsea_robust", "cfi_robust"]].tolist() == pytest.approx(
        [0.1212, 0.8842], abs=6e-5
    )


def test_effect_coding_identifies_ordinal_items():
    measures = mlsem.cfa(M, QUARTILES, ordered=True, effect_coding=True).fit_measures()
    assert measures[["df", "chisq_scaled"]].tolist() == pytest.approx([24, 74.153], abs=1e-3)


def test_an_exact_fit_has_an_interval_of_zero():
    fit = mlsem.cfa("f =~ x1 + x2 + x3 + x4", with_moments(0.45 + 0.55 * np.eye(4)))
    assert fit.fit_measures(["rmsea_ci_lower", "rmsea_ci_upper"]).tolist() == [0, 0]


@pytest.mark.parametrize("covariates", ["ageyr + sex", "x7 + x8"])
def test_indices_with_gaps_in_covariates_are_no_larger_than_chi_square(covariates):
    data = incomplete()
    data.loc[::4, "ageyr"] = np.nan
    model = f"f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; f + g ~ {covariates}"
    fit = mlsem.sem(model, data, missing="ml.x")
    table = fit.modindices()
    assert 0 < table.mi.max() < fit.fit_measures()["chisq"]
    # The model is saturated in the covariates and their effects, so no such path can gain.
    assert (table[table.op == "~"].mi < 1e-8).all()


def test_a_change_in_what_does_not_vary_has_no_standardized_value():
    waves = ["x4", "x5", "x6", "x1"]
    model = f"i =~ {' + '.join(f'1*{x}' for x in waves)}; i ~~ 0*w0;"
    model += ";".join(f"w{t} =~ 1*{x}; {x} ~~ 0*{x}" for t, x in enumerate(waves))
    table = mlsem.sem(f"{model}; w1 ~ w0; w2 ~ w1; w3 ~ w2", DATA).modindices()
    assert not np.isinf(table[["sepc_lv", "sepc_all"]]).any(axis=None)
    undefined = (table.op == "~~") & table.lhs.isin(waves) & (table.lhs != table.rhs)
    assert table.sepc_all[undefined].isna().all()
    assert table.sepc_all[table.op == "~"].notna().all()


def test_the_shifted_difference_test_survives_wild_units():
    wild = DATA.assign(x1=DATA.x1 * 1e4, x5=DATA.x5 * 1e-4)
    plain, rescaled = (
        mlsem.lrt(*(mlsem.cfa(m, data, estimator="MLMV") for m in (M, f"{M}; x2 ~~ x7")))
        for data in (DATA, wild)
    )
    assert rescaled.chisq_diff.iloc[1] == pytest.approx(plain.chisq_diff.iloc[1], rel=0.02)


def test_the_index_of_a_path_to_a_covariate_ignores_origins():
    data, model = incomplete(), "f =~ x4 + x5 + x6; f ~ ageyr + sex; x5 ~ ageyr"
    near, far = (
        row(mlsem.sem(model, x, missing="ml.x").modindices(), "ageyr", "~", "x5").mi
        for x in (data, data.assign(x5=data.x5 + 50))
    )
    assert far == pytest.approx(near)
