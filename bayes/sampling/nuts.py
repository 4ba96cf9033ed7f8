"""One chain of nutpie's NUTS."""

import ctypes
import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bayes.chains.frame import Frame, LogDensity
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
class Care:
    """How long the sampler tunes its step size, and for what rate of acceptance."""

    tune: int
    target_accept: float


def run_chain(
    density: LogDensity,
    frame: Frame,
    start: Array,
    draws: int,
    care: Care,
    seed: int,
    progress: bool,
) -> Chain:
    """Tune and draw from `u = start` on. The frame does the work of a dense mass matrix."""
    size, tune, first = len(start), int(care.tune), frame.locate(start)
    at = np.errstate(all="ignore")(frame.view(density))  # for the sampler's own thread
    model = from_pyfunc(
        size,
        lambda: at,
        lambda *_: _recorder(tune + draws),
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda _: first.copy(),
    )
    sampler = nutpie.sample(
        model,
        draws=draws,
        tune=tune,
        target_accept=care.target_accept,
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
    return chain | {"u": frame.place(np.array(positions["z"].to_pylist()[tune:]))}


def _recorder(total: int) -> Callable[[Array], Chain]:
    """Return the function that nutpie calls on each of a chain's `total` draws.

    Python builds a thread state for every call from nutpie's thread and then frees it, which
    takes a quarter of a small model's sampling. So the first draw holds one until the last.
    """
    thread, numbers = threading.local(), itertools.count(1)

    def record(z: Array) -> Chain:
        if not hasattr(thread, "held"):
            thread.held = ctypes.pythonapi.PyGILState_Ensure()
        if next(numbers) == total:
            ctypes.pythonapi.PyGILState_Release(vars(thread).pop("held"))
        return {"z": z}

    return record
