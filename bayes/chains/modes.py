"""Modes of a posterior that the chains did not move between."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayes.chains.approximation import NormalApproximation
from mlsem.engine import Array

_LEAST_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Mode:
    """A mode: θ, the normal approximation there, and its `share` of the mass."""

    free: Array
    normal: NormalApproximation
    share: float


def separate_modes(modes: list[Mode], u: Array) -> list[Mode]:
    """Return the modes that matter, if some chain never came to one of them; or else none.

    `u` is (chains, draws, parameters). A chain came to one of `M` modes if, at some draw, that
    mode's share of the sum of their normal densities exceeds `1 / (2 M)`.
    """
    modes = [mode for mode in modes if mode.share > _LEAST_SHARE]
    if len(modes) < 2:
        return []
    logs = np.array([[mode.normal.log_density(chain) for chain in u] for mode in modes])
    return [] if (softmax(logs, 0).max(-1) > 0.5 / len(modes)).all() else modes
