"""Rotate loadings, put the factors in one order and sign, and differentiate the result.

A `turn` is the matrix `M` of `Λ = A M`, so that `Φ = (M'M)^-1`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlsem.exploratory import criteria
from mlsem.exploratory.projection import descend, random_rotations
from mlsem.linalg import Array, chunks, diagonal

_STEP = 1e-20  # a complex step has no cancellation, so it can be tiny
_SAME = 1e-9  # in the criterion


@dataclass(frozen=True, eq=False)
class Rotation:
    """How to rotate. With a `power`, the criterion's minimum is the first step of promax."""

    name: str
    orthogonal: bool
    normalize: bool
    starts: int
    seed: int
    max_iter: int
    epsilon: float | None = None
    gamma: float | None = None
    power: float | None = None
    target: Array | None = None

    @property
    def oblique(self) -> bool:
        """Whether the factors may correlate."""
        return not self.orthogonal or self.power is not None

    def weighted(self, loadings: Array) -> Array:
        """Scale the items as the criterion sees them."""
        if self.name == "none":
            return _over_unique_sd(loadings)
        return loadings / _lengths(loadings) if self.normalize else loadings

    def criterion(self, unrotated: Array) -> criteria.Criterion:
        """Return the function of the weighted loadings that is minimised."""
        if self.target is not None:
            return criteria.distance(self.target / (_lengths(unrotated) if self.normalize else 1))
        if self.epsilon is not None:
            return criteria.geomin(self.epsilon)
        if self.gamma is not None:
            return criteria.oblimin(self.gamma)
        if self.name == "none":
            return criteria.principal
        return criteria.orthomax(0.0 if self.name == "quartimax" else 1.0)

    def conditions(self, unrotated: Array, turn: Array) -> Array:
        """Return the k² equations that hold at a minimum (Archer and Jennrich 1973)."""
        loadings = self.weighted(unrotated) @ turn
        products = loadings.mT @ self.criterion(unrotated)(loadings)[1]
        gram = turn.mT @ turn
        if self.orthogonal:
            return np.triu(products - products.mT, 1) + np.tril(gram)
        return np.where(np.eye(turn.shape[-1]), np.linalg.inv(gram), products @ gram)

    def finished(self, unrotated: Array, turn: Array) -> Array:
        """Take promax's oblique step (Hendrickson and White 1964), if there is one."""
        if self.power is None:
            return turn
        loadings = unrotated @ turn
        signs = np.sign(loadings.real)
        ideal = signs * (signs * loadings) ** self.power
        step = np.linalg.solve(loadings.mT @ loadings, loadings.mT @ ideal)
        return turn @ step * np.sqrt(diagonal(np.linalg.inv(step.mT @ step)))[..., None, :]


@dataclass(frozen=True, eq=False)
class Rotated:
    """A rotated solution. `agreeing` counts the starts that reached this minimum."""

    rotation: Rotation
    unrotated: Array
    turn: Array
    converged: bool = True
    agreeing: int = 1

    @cached_property
    def _arrangement(self) -> Array:
        """The signed permutation: most variance first, and each column summing above zero."""
        turn = self.rotation.finished(self.unrotated, self.turn)
        target = self.rotation.target
        loadings = self.unrotated @ turn
        signs = np.where(loadings.sum(0) < 0, -1.0, 1.0)
        if target is not None:  # it sets the order, and the sign wherever it is not zero
            return np.diag(np.where(np.nan_to_num(target).any(0), 1.0, signs))
        explained = variance_explained(loadings, np.linalg.inv(turn.T @ turn))
        return np.diag(signs)[:, np.argsort(-explained, kind="stable")]

    def _solution(self, unrotated: Array, turn: Array) -> tuple[Array, Array]:
        turn = self.rotation.finished(unrotated, turn) @ self._arrangement
        identity, phi = np.eye(turn.shape[-1]), np.linalg.inv(turn.mT @ turn)
        is_free = (identity == 0) & self.rotation.oblique
        return unrotated @ turn, np.where(is_free, (phi + phi.mT) / 2, identity)

    @cached_property
    def loadings(self) -> Array:
        """The pattern."""
        return self._solution(self.unrotated, self.turn)[0]

    @cached_property
    def phi(self) -> Array:
        """The factors' correlations."""
        return self._solution(self.unrotated, self.turn)[1]

    def jacobian(self, changes: Array) -> Array:
        """Return the change of the flattened loadings and `Φ` for each change of the unrotated.

        The turn follows so as to keep the `conditions`. It is NaN if they do not determine it.
        """
        k, conditions = len(self.turn), self.rotation.conditions
        of_turn = np.eye(k * k).reshape(-1, k, k)
        by_turn = self._along(conditions, np.zeros((k * k, *self.unrotated.shape)), of_turn)
        by_loadings = self._along(conditions, changes, np.zeros((len(changes), k, k)))
        scale = np.linalg.norm(by_turn, axis=0) + 1e-300
        if not (np.isfinite(by_turn).all() and np.linalg.cond(by_turn / scale) < 1e10):
            return np.full((len(changes), self.unrotated.size + k * k), np.nan)
        turns = -(by_loadings / scale) @ np.linalg.inv(by_turn / scale)

        def both(unrotated: Array, turn: Array) -> Array:
            return np.concatenate(self._solution(unrotated, turn), -2)

        return self._along(both, changes, turns.reshape(-1, k, k))

    def _along(self, function: Callable[..., Array], changes: Array, turns: Array) -> Array:
        """Differentiate a function of the unrotated loadings and the rotation, by complex steps."""
        # Where a solution runs away, a change can be so large that the step must shrink with it.
        steps = _STEP / np.maximum(np.abs(changes).max((1, 2)), 1)[:, None, None]
        unrotated, turn = self.unrotated, self.turn
        parts = []
        for run in chunks(len(changes), 8 * unrotated.size):
            step = 1j * steps[run]
            moved = function(unrotated + step * changes[run], turn + step * turns[run])
            parts.append(moved.imag / steps[run])
        return np.concatenate(parts).reshape(len(changes), -1)


def variance_explained(loadings: Array, phi: Array) -> Array:
    """Return `diag(Φ Λ'Λ)`, which adds up to the sum of the communalities."""
    return (loadings @ phi * loadings).sum(0)


def rotate(unrotated: Array, rotation: Rotation) -> Rotated:
    """Return the lowest minimum that the starts reach."""
    k = unrotated.shape[1]
    if rotation.name == "none" or (k == 1 and rotation.target is None):
        return Rotated(rotation, unrotated, np.eye(k))
    first = np.eye(k)
    if rotation.target is not None:  # Procrustes' solution, with open cells taken to be large
        left, _, right = np.linalg.svd(unrotated.T @ np.nan_to_num(rotation.target, nan=0.5))
        first = left @ right
    others = random_rotations(rotation.starts, k, np.random.default_rng(rotation.seed))
    axes, values, converged = descend(
        rotation.weighted(unrotated),
        np.concatenate([first[None], others]),
        rotation.criterion(unrotated),
        rotation.orthogonal,
        rotation.max_iter,
    )
    lowest = values <= values.min() + _SAME
    best = int((lowest * (1 + converged)).argmax())
    turn = np.linalg.inv(axes[best]).T
    return Rotated(rotation, unrotated, turn, bool(converged[best]), int(lowest.sum()))


def _lengths(loadings: Array) -> Array:
    return np.sqrt((loadings * loadings).sum(-1, keepdims=True) + 1e-20)


def _over_unique_sd(loadings: Array) -> Array:
    return loadings / np.sqrt(1 + 1e-6 - (loadings * loadings).sum(-1, keepdims=True))


def canonical(loadings: Array) -> Array:
    """Rotate uncorrelated factors to ML's own axes, in which `Λ' Ψ^-1 Λ` is diagonal."""
    weighted = _over_unique_sd(loadings)
    if not np.isfinite(weighted).all():  # an improper solution has no such axes
        return loadings
    return loadings @ np.linalg.svd(weighted, full_matrices=False)[2].T
