"""How many paths' signs linear and rank models recover in random DAGs.

The design is that of Seilis, "Rank-Based Structural Equation Modelling" (2023).
"""

import warnings
from collections import Counter

import numpy as np
import pandas as pd

import mlsem
from mlsem.linalg import Array

_SHAPES = (np.tanh, np.cbrt, lambda z: z**3, np.exp, lambda z: np.exp(2 * z))


def random_dag(
    seed: int, nonlinear: bool, p: int = 100, n: int = 1000
) -> tuple[Array, pd.DataFrame]:
    """Draw about `p` edges with N(0, 10²) weights, and each variable from its parents' values.

    A nonlinear path passes its standardized parent through an increasing function first.
    """
    rng = np.random.default_rng(seed)
    weights = np.tril(rng.random((p, p)) < 2 / (p - 1), -1) * rng.normal(0, 10, (p, p))
    values = rng.normal(size=(p, n))
    for child, parent in np.argwhere(weights):
        cause, sd = values[parent], values[parent].std()
        if nonlinear:
            shaped = _SHAPES[rng.integers(len(_SHAPES))]((cause - cause.mean()) / sd)
            cause = shaped / shaped.std() * sd
        values[child] += weights[child, parent] * cause
    return weights, pd.DataFrame(values.T, columns=[f"x{j}" for j in range(p)])


def _recovered(weights: Array, data: pd.DataFrame, ranks: bool) -> tuple[str, float]:
    edges = np.argwhere(weights)
    try:
        fit = mlsem.sem("\n".join(f"x{i} ~ x{j}" for i, j in edges), data, ranks=ranks, se="none")
    except mlsem.SemError as error:
        return "dependent columns" if "linearly dependent" in str(error) else str(error), np.nan
    if not fit.converged:
        return "not converged", np.nan
    signs = np.sign(fit.estimates()["est"][: len(edges)])
    return "converged", float(np.mean(signs == np.sign(weights[*edges.T])))


def signs(count: int = 100) -> None:
    """Print the share of signs recovered, and why any fit has no result."""
    warnings.simplefilter("ignore", mlsem.SemWarning)
    for nonlinear in (False, True):
        dags = [random_dag(seed, nonlinear) for seed in range(count)]
        spans = [np.log10(data.std().max() / data.std().min()) for _, data in dags]
        print(
            "nonlinear" if nonlinear else "linear",
            f"paths: SDs span 10^{min(spans):.1f} to 10^{max(spans):.1f}",
        )
        for ranks in (False, True):
            states, shares = zip(*(_recovered(*dag, ranks) for dag in dags), strict=True)
            name = "rank" if ranks else "linear"
            print(
                f"  {name} model: {np.nanmean(shares):.2%} of signs",
                dict(Counter(states)),
                flush=True,
            )
