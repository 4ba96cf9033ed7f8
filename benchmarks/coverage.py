"""How often 95% intervals hold the population's value, by seeded simulation."""

import warnings
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

import mlsem
from mlsem.linalg import Array

_MEDIATION = "f =~ y1 + l*y2 + y3; m ~ a*x; f ~ b*m + x; f ~~ v*f; ab := a*b"
_TRUTH = {"l": 0.8, "b": 0.4, "v": 0.64, "ab": 0.12}
_TWO_FACTORS = "f =~ y1 + y2 + y3; g =~ y4 + y5 + y6; g ~ f"


def _mediation_data(rng: np.random.Generator, n: int, skewed: bool) -> pd.DataFrame:
    noise = (rng.chisquare(4, (6, n)) - 4) / np.sqrt(8) if skewed else rng.normal(size=(6, n))
    m = 0.3 * noise[0] + noise[1]
    f = 0.4 * m + 0.2 * noise[0] + 0.8 * noise[2]
    items = np.outer([1, 0.8, 0.9], f) + 0.6 * noise[3:]
    return pd.DataFrame(np.vstack([noise[0], m, items]).T, columns=["x", "m", "y1", "y2", "y3"])


def _holds(table: pd.DataFrame, truth: Array) -> Array:
    return ((table["ci_lower"] <= truth) & (truth <= table["ci_upper"])).to_numpy(float)


def _print(title: str, hits: Mapping[str, list[Array]], columns: list[str]) -> None:
    shares = {name: 100 * np.mean(rows, axis=0) for name, rows in hits.items()}
    print(title, pd.DataFrame(shares, index=columns).T.round(1).to_string(), sep="\n", flush=True)


def coverage(replications: int = 500, n: int = 300) -> None:
    """Compare ML, MLR, bootstrap and profile intervals in a latent mediation model."""
    warnings.simplefilter("ignore", mlsem.SemWarning)
    labels, truth = list(_TRUTH), np.array(list(_TRUTH.values()))
    for skewed in (False, True):
        rng, hits = np.random.default_rng(1), defaultdict(list)
        for seed in range(replications):
            data = _mediation_data(rng, n, skewed)
            plain, robust = (mlsem.sem(_MEDIATION, data, estimator=name) for name in ("ML", "MLR"))
            boot = plain.bootstrap(499, seed)
            tables = {
                "ML, Wald": plain.estimates(),
                "ML, profile": plain.profile(labels),
                "MLR, Wald": robust.estimates(),
                "MLR, profile": robust.profile(labels),
                "bootstrap, percentile": boot.estimates(),
                "bootstrap, BCa": boot.estimates("bca"),
            }
            for name, table in tables.items():
                hits[name].append(_holds(table.set_index("label").loc[labels], truth))
        _print("Skewed disturbances" if skewed else "Normal disturbances", hits, labels)


def _rank_data(rng: np.random.Generator, n: int, kind: str) -> pd.DataFrame:
    f = rng.normal(size=n)
    factors = np.repeat([f, 0.5 * f + np.sqrt(0.75) * rng.normal(size=n)], 3, axis=0)
    values = 0.75 * factors + np.sqrt(1 - 0.75**2) * rng.normal(size=(6, n))
    if kind == "heavy tails":  # a shared scale makes the ranks dependent beyond their correlation
        values /= np.sqrt(rng.chisquare(3, n) / 3)
    elif kind == "five categories":
        values = np.digitize(values, [-1.5, -0.7, 0, 0.5]).astype(float)
    return pd.DataFrame(np.exp(values.T.clip(-500, 100)), columns=[f"y{j}" for j in range(1, 7)])


def rank_coverage(replications: int = 2000, n: int = 300) -> None:
    """Compare `ranks=True` with plain ML on ranked columns. The truth is from 2 million rows."""
    warnings.simplefilter("ignore", mlsem.SemWarning)
    rows = [1, 6]
    columns = ["loading", "path", "standardized loading", "standardized path", "test keeps"]
    for kind in ("lognormal", "heavy tails", "five categories"):
        rng, hits = np.random.default_rng(1), defaultdict(list)
        spearman = _rank_data(rng, 2_000_000, kind).rank().corr()
        truth = (
            mlsem.sem(_TWO_FACTORS, sample_cov=spearman, sample_nobs=10**6).estimates().iloc[rows]
        )
        for _ in range(replications):
            data = _rank_data(rng, n, kind)
            ranked = data.rank()
            fits = {"ranks=True": mlsem.sem(_TWO_FACTORS, data, ranks=True)}
            fits["ML on ranked columns"] = mlsem.sem(_TWO_FACTORS, ranked / ranked.std())
            for name, fit in fits.items():
                raw = _holds(fit.estimates().iloc[rows], truth["est"].to_numpy())
                standardized = _holds(fit.standardized().iloc[rows], truth["std_all"].to_numpy())
                hits[name].append(np.r_[raw, standardized, fit.fitted.test.pvalue > 0.05])
        _print(kind, hits, columns)
