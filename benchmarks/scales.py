"""Exploratory factor analysis and factor scores."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mlsem
from benchmarks import models
from benchmarks.lavaan import run_r
from benchmarks.timing import real_data, report, seconds


def _agreement(ours: pd.DataFrame, theirs: Any) -> str:
    """Compare loadings, whatever the factors' order and sign."""
    turn = np.linalg.lstsq(ours, theirs)[0].round()
    gap = np.abs(ours.to_numpy() @ turn - theirs).max()
    return "agree" if gap < 1e-3 else f"loadings off by {gap:.3f}"


def _beside_r() -> None:
    items = real_data("bfi.csv").iloc[:, :25].dropna()
    with tempfile.TemporaryDirectory() as folder:
        items.to_csv(path := f"{folder}/items.csv", index=False)
        answers = run_r("scales.R", {"data": path})

    def as_lavaan() -> pd.DataFrame:
        result = mlsem.efa(items, 5)
        result.estimates(), result.fit_measures()
        return result.loadings

    def as_psych() -> pd.DataFrame:
        result = mlsem.efa(items, 5, rotation="oblimin", starts=0)
        result.fit_measures(), result.scores(), result.determinacy()
        return result.loadings

    for name, peer, work in (
        ("ML EFA, 25 items, geomin from 30 starts, with SEs", "lavaan", as_lavaan),
        ("ML EFA, 25 items, oblimin, with fit and scores", "psych", as_psych),
    ):
        remark = _agreement(work(), answers[peer]["loadings"])
        report(name, seconds(work), peer, answers[peer]["seconds"], remark)


def _many_rows() -> None:
    model, data = models.factor_model(6, 5, 1_000_000)
    fit = mlsem.cfa(model, data)
    names, cov = list(fit.spec.observed), fit.implied(latent=True)
    weights = np.linalg.solve(cov.loc[names, names], cov.loc[names, list(fit.spec.latent)])
    values = np.ascontiguousarray((data[names] - data[names].mean()).to_numpy())
    product = seconds(lambda: values @ weights)
    for name, work in (("fitted", partial(fit.scores)), ("new", partial(fit.scores, data))):
        remark = "agree" if np.allclose(work(), values @ weights) else "scores differ"
        report(f"scores of a million {name} rows", seconds(work), "the product", product, remark)


def scales() -> None:
    """Time EFA beside lavaan and psych, and factor scores beside their matrix product."""
    _beside_r()
    _many_rows()
