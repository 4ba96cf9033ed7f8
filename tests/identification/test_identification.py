import numpy as np
import pandas as pd
import pytest

import mlsem
from tests.exploratory.record import BIFACTOR, THREE, data

TWO = "f =~ x1 + x2 + x3; g =~ x4 + x5"


@pytest.mark.parametrize(
    ("model", "options", "lacking"),
    [
        (THREE, {}, 0),
        (THREE, {"effect_coding": True, "meanstructure": True}, 0),
        (THREE, {"n_groups": 2, "group_equal": ["loadings", "intercepts"], "std_lv": True}, 0),
        (THREE + "; G =~ f + g + h", {}, 0),
        (BIFACTOR, {"orthogonal": True}, 0),
        (TWO, {}, 0),
        (TWO, {"orthogonal": True}, 1),
        (TWO + "; G =~ f + g", {}, 1),
        ("f =~ x1 + x2", {}, 1),
        ("f =~ x1 + x2 + x3 + x4; f ~ 1", {}, 1),
        ("f =~ NA*x1 + a*x1 + b*x2 + x3; a^2 + b^2 == 1", {}, 0),
        ("y1 ~ y2 + x1; y2 ~ y1 + x2; y1 ~~ y2", {}, 0),
        ("y1 ~ y2 + x1 + x2; y2 ~ y1 + x1 + x2", {}, 1),
        ("i =~ 1*a + 1*b + 1*c + 1*d; s =~ 0*a + 12*b + 24*c + 60*d", {"growth": True}, 0),
    ],
)
def test_the_rank_decides(model, options, lacking):
    result = mlsem.identify(model, **options)
    assert result.n_parameters - result.rank == lacking
    assert bool(result) == (not lacking) == (not result.unidentified) == (not result.remedies)


def test_a_missing_scale_is_named_with_its_remedy():
    result = mlsem.identify("f =~ NA*x1 + x2 + x3; g =~ x4 + x5")
    assert result.factors["scale"].tolist() == [False, True]
    assert result.factors["rule"].tolist() == ["three indicators", "two indicators"]
    assert (result.n_moments, result.n_parameters) == (15, 12)
    assert "f =~ 1*x1" in result.summary()


def test_a_fit_tells_the_models_fault_from_the_datas():
    with pytest.warns(mlsem.SemWarning, match="whatever the data"):
        mlsem.cfa("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; G =~ f + g", data())
    names, blocks = ["x1", "x2", "x3", "x4", "x5"], np.array([0, 0, 0, 1, 1])
    cov = pd.DataFrame((blocks[:, None] == blocks) + np.eye(5), names, names)
    with pytest.warns(mlsem.SemWarning, match="not identified by these data"):
        mlsem.cfa(TWO, sample_cov=cov, sample_nobs=200)
