"""A result that is not one optimum only has to make an `Estimates`."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mlsem
from mlsem.inference.estimates import Estimates, at_optimum

DATA = mlsem.datasets.holzinger()
MODEL = "x4 ~ a*x1; x5 ~ b*x4; ab := a*b"


def row(frame, label):
    return frame.set_index("label").loc[label]


def test_averaged_estimates_reach_tables_effects_and_the_diagram():
    halves = [mlsem.sem(MODEL, part) for part in (DATA[:150], DATA[150:])]
    first, second = (at_optimum(fit.fitted) for fit in halves)
    cov = (first.uncertainty.cov + second.uncertainty.cov) / 4
    averaged = Estimates(
        first.model,
        first.model.implied((first.values + second.values) / 2),
        replace(first.uncertainty, cov=cov),
        counts={"Number of halves": 2},
    )
    fit = mlsem.Fit(halves[0].fitted, (), averaged)

    a, b = (pd.DataFrame([row(half.estimates(), x) for half in halves]) for x in "ab")
    assert row(fit.estimates(), "a").est == pytest.approx(a.est.mean())
    assert row(fit.estimates(), "a").se == pytest.approx(np.hypot(*a.se) / 2)
    indirect = fit.effects("x1", "x5").set_index("effect").loc["indirect"]
    assert indirect.est == pytest.approx(a.est.mean() * b.est.mean())
    assert indirect.se == pytest.approx(row(fit.estimates(), "ab").se)
    sd = np.sqrt(pd.Series(np.diag(cov := fit.implied()), cov.index))
    assert row(fit.standardized(), "a").est == pytest.approx(a.est.mean() * sd.x1 / sd.x4)
    assert fit.wald_test("a == 0").chisq == pytest.approx(row(fit.estimates(), "a").z ** 2)
    for text in (fit.summary(digits=4), fit.to_dot(digits=4), repr(fit.estimates_table(digits=4))):
        assert f"{a.est.mean():.4f}" in text
    assert "Number of halves" in fit.summary()


def test_any_draws_give_percentile_intervals():
    fitted = mlsem.sem(MODEL, DATA).fitted
    estimates = at_optimum(fitted)
    free = estimates.free + 0.05 * np.random.default_rng(1).standard_normal((199, 4))
    fit = mlsem.Fit(fitted, (), replace(estimates, draws=fitted.model.values(free)))

    products = np.sort(free[:, 0] * free[:, 1])
    indirect = fit.effects("x1", "x5").set_index("effect").loc["indirect"]
    for found in (row(fit.estimates(), "ab"), indirect):
        assert [found.ci_lower, found.ci_upper] == pytest.approx(products[[4, 194]])
        assert found.se == pytest.approx(products.std(ddof=1))
    assert "from 199 draws" in fit.summary()


def test_a_pickled_bootstrap_fit_predicts_from_the_same_resamples():
    options = {"se": "bootstrap", "bootstrap": 40, "seed": 1}
    fit = pickle.loads(pickle.dumps(mlsem.sem(MODEL, DATA, **options)))
    with_means = mlsem.sem(MODEL, DATA, meanstructure=True, **options)
    pd.testing.assert_frame_equal(fit.predict("x5", {"x1": 4}), with_means.predict("x5", {"x1": 4}))
