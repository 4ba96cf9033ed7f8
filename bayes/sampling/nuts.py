"""One chain of nutpie's NUTS."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bayes.chains.approximation import LogDensity, NormalApproximation
from mlsem.engine import Array

_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}
Chain = dict[str, Any]  # the draws of "u" and the sampler's statistics, a row for each draw


@dataclass(frozen=True)
class Tuning:
    """How long the sampler tunes its step size, and for what rate of acceptance."""

    tune: int
    target_accept: float


def run_chain(
    density: LogDensity,
    normal: NormalApproximation,
    start: Array,
    draws: int,
    tuning: Tuning,
    seed: int,
    progress: bool,
) -> Chain:
    """Tune, and draw from `u = start` on.

    The chain moves in the coordinates that whiten `normal`, which does the work of a dense mass
    matrix.
    """
    size, tune, first = len(start), int(tuning.tune), normal.whiten(start)
    at = np.errstate(all="ignore")(normal.whitened(density))  # for the sampler's own thread
    model = from_pyfunc(
        size,
        lambda: at,
        lambda *_: lambda z: {"z": z},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda _: first.copy(),
    )
    sampler = nutpie.sample(
        model,
        draws=draws,
        tune=tune,
        target_accept=tuning.target_accept,
        chains=1,
        seed=seed,
        progress_bar=progress,
        return_raw_trace=True,  # ArviZ's containers are slow to build, and import Dask if they can
        blocking=False,  # when blocking, nutpie takes Ctrl-C to mean that these draws will do
    )
    try:
        (positions,), (stats,) = sampler.wait().get_arrow_trace()
    except KeyboardInterrupt:  # a notebook keeps the traceback, and with it the running sampler
        sampler.cancel()
        raise
    chain = {ours: np.array(stats[theirs].to_pylist()[tune:]) for ours, theirs in _STATS.items()}
    return chain | {"u": normal.unwhiten(np.array(positions["z"].to_pylist()[tune:]))}
