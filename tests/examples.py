"""Models and data that many tests share."""

import numpy as np
import pandas as pd

import mlsem

M = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9"
CHISQ = 85.30552  # lavaan's, for M
ITEMS = [f"x{i}" for i in range(1, 10)]


def holzinger():
    return mlsem.datasets.holzinger()


def incomplete():
    """Blank about a tenth of the test scores, by a rule that needs no random numbers."""
    data = holzinger()
    for j, name in enumerate(ITEMS):
        data.loc[(data.index * (j + 2) + j) % (11 + 2 * (j % 3)) == 0, name] = np.nan
    return data


def mixed():
    """Cut x1 to x3 in two and x4 to x6 in four, and add sampling weights and clusters."""
    data = holzinger()
    for name in ITEMS[:6]:
        data[name] = pd.qcut(data[name], 2 if name < "x4" else 4, labels=False)
    return data.assign(w=0.5 + data.index % 7 / 4, team=data.index // 4)


def with_moments(cov, n=200, seed=0):
    """Make rows whose covariances (divisor n) are exactly `cov`."""
    noise = np.random.default_rng(seed).normal(size=(n, len(cov)))
    white = np.linalg.qr(noise - noise.mean(0))[0] * np.sqrt(n)
    return pd.DataFrame(white @ np.linalg.cholesky(cov).T, columns=ITEMS[: len(cov)])


def row(table, lhs, op, rhs=""):
    """Find one parameter, in the first group."""
    sides = (table.lhs == lhs) & ((table.rhs == rhs) | (op == ":="))
    if op == "~~":
        sides |= (table.lhs == rhs) & (table.rhs == lhs)
    return table[sides & (table.op == op)].iloc[0]


def chisq(fit):
    return fit.fit_measures()["chisq"]
