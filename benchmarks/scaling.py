"""Time and memory at ten times the usual rows, variables, groups and draws."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mlsem
from benchmarks import models
from benchmarks.timing import megabytes, seconds

_USUAL = {"rows": 1000, "variables": 12, "groups": 2, "draws": 200}


def _work(rows: int, variables: int, groups: int, draws: int) -> dict[str, Callable[[], Any]]:
    """List the calls. `rows` is the size of each group, if a call has groups."""
    model, everyone = models.factor_model(variables // 4, 4, rows * groups)
    everyone["g"] = np.arange(len(everyone)) % groups
    data = everyone.iloc[:rows, :-1]
    gaps, cut = models.with_gaps(data, 0.05), data.apply(np.digitize, bins=[2, 2.7, 3.3, 4])
    fit = mlsem.cfa(model, data)

    def whole(frame: pd.DataFrame, **options: Any) -> Callable[[], Any]:
        return lambda: mlsem.cfa(model, frame, **options).summary()

    return {
        "ML": whole(data),
        "MLR": whole(data, estimator="MLR"),
        "MLMV": whole(data, estimator="MLMV"),
        "FIML": whole(gaps, missing="fiml"),
        "WLSMV": whole(cut, ordered=True),
        "ranks": whole(data, ranks=True),
        "modindices": fit.modindices,
        "scores": fit.scores,
        "efa": lambda: mlsem.efa(data, 3).summary(se=True),
        "groups, scalar": whole(everyone, group="g", group_equal=["loadings", "intercepts"]),
        "invariance": partial(mlsem.invariance, model, everyone, group="g"),
        "bootstrap": lambda: fit.bootstrap(draws, 1).estimates(),
        "monte_carlo": lambda: mlsem.monte_carlo(fit, replications=draws, seed=1).parameters(),
    }


def scaling() -> None:
    """Print each call's time and memory, with one size at a time made ten times as large."""
    warnings.simplefilter("ignore", mlsem.SemWarning)
    only = {"groups": ("groups, scalar", "invariance"), "draws": ("bootstrap", "monte_carlo")}
    cases = {"usual": _work(**_USUAL)}
    cases |= {name: _work(**_USUAL | {name: 10 * size}) for name, size in _USUAL.items()}
    print("| Work | Usual |", " | ".join(f"10× {name}" for name in _USUAL), "|")
    print("|---|" + "--:|" * len(cases))
    for name in cases["usual"]:
        cells = [
            f"{1e3 * seconds(work[name], 0.3):,.0f} ms, {megabytes(work[name]):,.0f} MB"
            if name in only.get(case, [name])
            else ""
            for case, work in cases.items()
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
