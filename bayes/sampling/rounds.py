"""Draw in rounds, for longer and with smaller steps, until the diagnostics pass."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from bayes.chains.approximation import NormalApproximation
from bayes.chains.diagnostics import LEAST_ESS, Diagnostics
from bayes.chains.draws import Draws
from bayes.chains.modes import Mode, separate_modes
from bayes.model.problem import Problem
from bayes.options import PosteriorRequest
from bayes.sampling.density import Density
from bayes.sampling.mode import find_modes
from bayes.sampling.nuts import Chain, Tuning, run_chain
from bayes.sampling.starts import chain_starts

_FIRST_DRAWS, _MOST_DRAWS, _MOST_EXTENSIONS = 800, 16_000, 4
_TUNINGS = (Tuning(100, 0.8), Tuning(200, 0.95), Tuning(400, 0.99))
_WORTH_KEEPING = LEAST_ESS / 10  # an ESS below which draws would only hold back their successors


def sample(problem: Problem, request: PosteriorRequest, seed: int) -> Draws:
    """Start again with smaller steps at a divergence, and extend chains that have not yet mixed."""
    density, rng = Density(problem), np.random.default_rng([seed, 0])
    modes = find_modes(density)
    normal = modes[0].normal
    starts, tunings = chain_starts(density, normal, request, rng), _tunings(request)
    progress = sys.stderr.isatty() if request.progress is None else bool(request.progress)
    length, extensions = int(request.draws or _FIRST_DRAWS), 0
    kept: Chain = {}
    while True:
        count, chains = length - (kept["u"].shape[1] if kept else 0), []
        for start in starts:
            own = int(rng.integers(2**63))
            chains.append(run_chain(density, normal, start, count, tunings[0], own, progress))
            if abandoned := len(tunings) > 1 and chains[-1]["diverging"].any():
                break
        if abandoned:
            tunings, kept = tunings[1:], {}
            continue
        new = {name: np.array([chain[name] for chain in chains]) for name in chains[0]}
        kept = {name: np.concatenate([kept[name], new[name]], 1) for name in kept} or new
        draws = _record(density, seed, kept, modes)
        exhausted = length == _MOST_DRAWS or extensions == _MOST_EXTENSIONS
        if draws.diagnostics.mixed or draws.modes or request.draws or exhausted:
            return draws
        u, ess = kept["u"], draws.diagnostics.least_ess
        starts, length, extensions = u[:, -1], _longer(length, ess), extensions + 1
        if ess > 50 and len(draws) > 10 * u.shape[-1]:
            normal = NormalApproximation.of_draws(np.concatenate(u))
        if ess < _WORTH_KEEPING:
            kept = {}


def _tunings(request: PosteriorRequest) -> list[Tuning]:
    """List the settings to try in turn, with those that the user chose held."""
    chosen: dict[str, Any] = {"tune": request.tune, "target_accept": request.target_accept}
    given = {name: x for name, x in chosen.items() if x is not None}
    tunings = _TUNINGS[:1] if request.draws else _TUNINGS
    return list(dict.fromkeys(replace(tuning, **given) for tuning in tunings))


def _longer(length: int, ess: float) -> int:
    """Return the draws a chain that should reach the least ESS with some to spare."""
    factor = min(max(1.3 * LEAST_ESS / max(ess, 1), 1.5), 4)
    return min(100 * math.ceil(length * factor / 100), _MOST_DRAWS)


def _record(density: Density, seed: int, chains: Chain, modes: list[Mode]) -> Draws:
    """Turn chains, stacked on a first axis, into parameters and their diagnostics."""
    problem, stats = density.problem, dict(chains)
    u = stats.pop("u")
    free = problem.parameters(density.constrained(np.concatenate(u)))
    values = problem.values(free)
    diagnostics = Diagnostics.of(values.reshape(*u.shape[:2], -1), stats["diverging"])
    forward = density.unconstrained(problem.transform.inverse(free))
    modes = separate_modes(modes, forward.reshape(u.shape))
    original = values[:, problem.original.table.first_rows]
    return Draws(problem, density, seed, len(u), free, original, values, stats, diagnostics, modes)
