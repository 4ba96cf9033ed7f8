"""The rows of ordinal items."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlsem

ITEMS = mlsem.datasets.holzinger().loc[:, "x1":"x4"].apply(pd.qcut, q=3, labels=False)


@pytest.mark.parametrize("parameterization", ["delta", "theta"])
def test_an_item_may_be_named_like_its_threshold(parameterization):
    model = "f =~ x1 + x2 + x3 + x4; x1 | a*t1 + t2; x2 | a*t1 + 0.4*t2"
    options = {"ordered": True, "parameterization": parameterization}
    renamed = ITEMS.rename(columns=lambda name: name.replace("x", "t"))
    fit = mlsem.cfa(model.replace("x", "t"), renamed, **options)
    expected = mlsem.cfa(model, ITEMS, **options)
    assert_allclose(fit.estimates()[["est", "se"]], expected.estimates()[["est", "se"]])


def test_a_population_does_not_take_a_threshold_for_a_variance():
    with pytest.warns(mlsem.SemWarning, match=r"t1 \| t1 \(0\)"):
        sample = mlsem.simulate("f =~ 0.7*t1 + 0.7*t2 + 0.7*t3; t1 | t1", 2000, seed=1)
    assert (sample["t1"] == 1).mean() == pytest.approx(0.5, abs=0.04)
