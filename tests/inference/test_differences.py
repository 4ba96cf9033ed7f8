"""Figures in which mlsem differs from lavaan, against their definitions."""

import numpy as np
import pandas as pd
import pytest

import mlsem
from tests.examples import holzinger


def test_srmr_with_ordinal_items_counts_the_misfit_of_a_continuous_variance():
    data, items = holzinger(), ["x1", "x2", "x3"]
    data[items] = data[items].apply(pd.qcut, q=4, labels=False)
    fit = mlsem.sem("f =~ x1 + x2 + x3 + x4; f ~ ageyr; x4 ~~ 0.5*x4", data, ordered=items)
    # lavaan reports 0.0706155, and a standardized residual of 0.1761219 among the ten moments.
    assert fit.fit_measures()["srmr"] == pytest.approx(
        np.hypot(0.0706155, 0.1761219 / 10**0.5), 1e-4
    )


def test_abs_of_a_positive_estimate_leaves_its_error():
    fit = mlsem.sem("x4 ~ a*x1 + b*x7; with_abs := abs(a) + b; without := a + b", holzinger())
    assert fit.estimates()["se"].tail(2).tolist() == pytest.approx([0.0747] * 2, abs=1e-4)
