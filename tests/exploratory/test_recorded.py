"""EFA, scores and reliability beside lavaan, semTools and psych."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlsem
from tests.exploratory.record import ANSWERS, CASES, ITEMS, data

RECORDED = json.loads(ANSWERS.read_text())


def of_kind(*kinds):
    return pytest.mark.parametrize(
        "name", [n for n, case in CASES.items() if case["kind"] in kinds]
    )


def fitted(name):
    case = CASES[name]
    return mlsem.sem(case["model"], data(case["data"]), **case["options"])


@of_kind("by_lavaan", "by_psych")
def test_efa(name):
    case, want = CASES[name], RECORDED[name]
    result = mlsem.efa(data(case["data"])[ITEMS], case["n_factors"], **case["ours"])
    # The signed permutation that takes our factors to theirs.
    turn = np.linalg.lstsq(result.loadings, want["loadings"])[0].round()
    assert_allclose(turn.T @ turn, np.eye(len(turn)))
    assert_allclose(result.loadings @ turn, want["loadings"], atol=5e-4)
    assert_allclose(turn.T @ result.phi @ turn, want["phi"], atol=5e-4)
    if "se" in want:
        # lavaan's oblique errors are not the delta method's, which test_efa.py checks instead.
        if np.allclose(result.phi, np.eye(len(turn))):
            assert_allclose(result.loadings_se @ abs(turn), want["se"], rtol=5e-3, atol=1e-4)
        measures = want["measures"]
        assert_allclose(result.fit_measures(list(measures)), list(measures.values()), 1e-3)


def test_kmo_and_bartlett():
    want, items = RECORDED["minres"], data()[ITEMS]
    overall, each = mlsem.kmo(items)
    assert_allclose([overall, *each], want["kmo"], rtol=1e-6)
    assert_allclose(mlsem.bartlett_test(items)[["chisq", "df"]], [want["bartlett"], 36], rtol=1e-6)


@of_kind("scores")
def test_scores(name):
    fit = fitted(name)
    for method, want in RECORDED[name].items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some scores are NaN")
            scores, errors = fit.scores(method=method)[:8], fit.score_errors(method=method)[:8]
        # Where the likelihood has no maximum, lavaan reports wherever its search stopped.
        known = scores.notna().to_numpy()
        assert known.mean() > 0.8
        theirs = np.array(want["scores"], float)
        assert_allclose(scores.to_numpy()[known], theirs[known], atol=1e-3)
        # lavaan writes an error of zero as NA.
        theirs = np.broadcast_to(np.nan_to_num(np.array(want["se"], float)), errors.shape)
        assert_allclose(errors.to_numpy()[known], theirs[known], atol=1e-3)


def own_share(table):
    """semTools counts one factor in each sum, and for a first-order one all of its variance."""
    if "omega_h" not in table:
        return table["omega"]
    is_bifactor = table["ave"].isna().all()
    return table["omega_h"].fillna(table["omega_hs" if is_bifactor else "omega"])


@of_kind("coefficients")
def test_reliability(name):
    fit, want = fitted(name), dict(RECORDED[name])
    for geometric, matrix in zip((True, False), want.pop("htmt", ()), strict=False):
        assert_allclose(fit.htmt(geometric), matrix, rtol=1e-5)
    table = fit.reliability().assign(
        omega=own_share(fit.reliability()), omega_observed=own_share(fit.reliability(obs_var=True))
    )
    for column, values in want.items():
        theirs = np.array(list(values.values()), float)
        assert_allclose(table.loc[list(values), column], theirs, atol=1e-4, err_msg=column)
