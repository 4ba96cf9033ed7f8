"""Draw with nutpie's NUTS, for longer and with more care until the diagnostics pass."""

import math
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bayes.analysis.diagnostics import LEAST_ESS, Diagnostics
from bayes.collection import collection_paused
from bayes.draws import Draws
from bayes.problem import Problem
from bayes.request import PosteriorRequest
from bayes.sampling.density import Density, Frame, laplace
from mlsem.engine import Array, standardize

MOST_DRAWS, _ROUNDS = 16_000, 4
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "tree_depth": "depth",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class _Effort:
    draws: int = 800
    tune: int = 100
    target_accept: float = 0.8

    def raised(self, diagnostics: Diagnostics) -> "_Effort":
        shortfall = 1.5 * LEAST_ESS / max(diagnostics.least_ess, 1)
        factor = min(max(shortfall, 1 if diagnostics.mixed else 2), 4)
        refusals = (1 - self.target_accept) / (4 if diagnostics.divergences else 2)
        draws = min(100 * math.ceil(self.draws * factor / 100), MOST_DRAWS)
        return _Effort(draws, min(2 * self.tune, 500), min(1 - refusals, 0.99))


def sample(problem: Problem, request: PosteriorRequest, seed: int) -> Draws:
    """Return the draws of the last round. Each round is shaped by the one before it."""
    with collection_paused():
        density, rng = Density(problem), np.random.default_rng([seed, 0])
    frame, chains = laplace(density), int(request.chains)
    starts = np.array([_near_centre(density, frame, rng) for _ in range(chains)])
    if request.initvals is not None:
        bases = problem.parameters(density.constrained(starts))
        named = map(problem.named_start, bases, request.initvals)
        starts = density.unconstrained(np.array(list(named)))
    given = {name: x for name in vars(_Effort()) if (x := getattr(request, name)) is not None}
    progress = sys.stderr.isatty() if request.progress is None else bool(request.progress)
    effort = replace(_Effort(), **given)
    for left in reversed(range(_ROUNDS)):
        u, stats = _run(density, frame, starts, effort, rng, progress)
        flat = u.reshape(-1, u.shape[-1])
        free = problem.parameters(density.constrained(flat))
        values = standardize.with_defined(problem.table, problem.model.values(free))
        diagnostics = Diagnostics.of(values.reshape(*u.shape[:2], -1), stats["diverging"])
        raised = replace(effort.raised(diagnostics), **given)
        if diagnostics.passed or not left or "draws" in given:
            break
        effort, starts = raised, u[:, -1]
        if diagnostics.least_ess > 50 and len(flat) > 10 * flat.shape[1]:
            frame = Frame.of_draws(flat)
    return Draws(problem, density, seed, chains, free, values, stats, diagnostics, effort.tune)


def _near_centre(density: Density, frame: Frame, rng: np.random.Generator) -> Array:
    """Draw from the approximation: wider jitter can trap a chain in a minor mode."""
    level, size = float(density(frame.centre)[0]), len(frame.centre)
    for width in 0.7 ** np.arange(30):
        u = frame.place(width * rng.normal(size=size))
        if density(u)[0] > level - 2 * size - 10:
            return u
    return frame.centre


def _run(
    density: Density,
    frame: Frame,
    starts: Array,
    effort: _Effort,
    rng: np.random.Generator,
    progress: bool,
) -> tuple[Array, dict[str, Any]]:
    """Run one chain from each start. The frame does the work of a dense mass matrix."""
    size, at, traces = len(frame.centre), frame.view(density), []

    def make_density() -> Any:
        np.seterr(all="ignore")  # in the sampler's own thread
        return at

    for start in frame.locate(starts):
        model = from_pyfunc(
            size,
            make_density,
            lambda *_: lambda z: {"z": z},
            [np.dtype(float)],
            [(size,)],
            ["z"],
            make_initial_point_fn=lambda _, start=start: start.copy(),
        )
        sampler = nutpie.sample(
            model,
            draws=int(effort.draws),
            tune=int(effort.tune),
            target_accept=effort.target_accept,
            chains=1,
            seed=int(rng.integers(2**63)),
            save_warmup=False,
            progress_bar=progress,
            blocking=False,  # when blocking, nutpie takes Ctrl-C to mean that these draws will do
        )
        traces.append(sampler.wait())
    stats = {
        name: np.concatenate([trace.sample_stats[theirs].values for trace in traces])
        for name, theirs in _STATS.items()
    }
    return frame.place(np.concatenate([trace.posterior["z"].values for trace in traces])), stats
