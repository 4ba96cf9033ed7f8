"""The bivariate normal likelihoods of pairs of variables, with their margins held fixed.

Each class holds many pairs. `scores` differentiates in each pair's correlation, and `settle`
also returns the sums of that score times the scores in the margins' estimates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from mlsem.data.margins import FAR, Continuous, Ordinal, between, density
from mlsem.linalg import Array, Indices

_LEAST_PROBABILITY = 1e-15  # differences of the distribution function are noise below this


class Settled(NamedTuple):
    """Pairs at their correlations: a run of cases' scores, and what those share with margins."""

    scores: Callable[[slice], Array]
    squares: Array
    with_first: Sequence[Array]
    with_second: Sequence[Array]


def joint_probability(h: Array, k: Array, rho: Array) -> Array:
    """Return `P(X < h, Y < k)`, by Owen's (1956) formula."""
    h, k, rho = np.broadcast_arrays(h, k, rho)
    result = special.ndtr(np.minimum(h, k))  # right wherever an edge is infinite
    inner = (np.abs(h) < FAR / 2) & (np.abs(k) < FAR / 2)
    h, k = (np.where(edge[inner] == 0, 1e-30, edge[inner]) for edge in (h, k))
    rho = rho[inner]
    root = np.sqrt(1 - rho * rho)
    result[inner] = (
        (special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2
        - special.owens_t(h, (k / h - rho) / root)
        - special.owens_t(k, (h / k - rho) / root)
    )
    return result


def _cells(corners: Array) -> Array:
    return np.diff(np.diff(corners, axis=-1), axis=-2)


class Polychoric:
    """Pairs of ordinal variables, as counts in rectangles.

    Without covariates a pair has one table of them. With covariates each case has its own edges,
    and so a table of one cell. The axes are pair, table, and the two variables.
    """

    def __init__(
        self, firsts: Sequence[Ordinal], seconds: Sequence[Ordinal], by_case: bool
    ) -> None:
        self._pairs, self._by_case = list(zip(firsts, seconds, strict=True)), by_case
        self._size = size = (
            1 if by_case else max(len(m.thresholds) for m in (*firsts, *seconds)) + 1
        )
        self._h = np.array([self._edges(margin) for margin in firsts])[..., :, None]
        self._k = np.array([self._edges(margin) for margin in seconds])[..., None, :]
        self._codes = {id(m): np.where(m.present, m.codes, size) for m in (*firsts, *seconds)}
        if by_case:
            self.counts = np.array([a.present & b.present for a, b in self._pairs], float)[
                ..., None, None
            ]
        else:
            tables = [
                np.bincount(self._cell(a, b), minlength=(size + 1) ** 2) for a, b in self._pairs
            ]
            self.counts = np.array(tables, float).reshape(-1, 1, size + 1, size + 1)[..., :-1, :-1]
        self._fitted = self.counts.copy()

    def _cell(self, first: Ordinal, second: Ordinal, rows: slice = slice(None)) -> Indices:
        """Find each case's cell, in a table with one more row and column for missing values."""
        return self._codes[id(first)][rows] * (self._size + 1) + self._codes[id(second)][rows]

    def _edges(self, margin: Ordinal) -> Array:
        if self._by_case:
            return margin.edges
        padding = [FAR] * (self._size - len(margin.thresholds))
        return np.array([[-FAR, *margin.thresholds, *padding]])

    def fill_empty_cells(self) -> list[int]:
        """Move half a case into the empty cell of each 2×2 table, keeping its margins."""
        filled = []
        for i, (first, second) in enumerate(() if self._by_case else self._pairs):
            table = self._fitted[i, 0, :2, :2]
            if len(first.thresholds) == len(second.thresholds) == 1 and (table == 0).sum() == 1:
                checker = np.array([[0.5, -0.5], [-0.5, 0.5]])
                table += checker if 0 in table.diagonal() else -checker
                filled.append(i)
        return filled

    def _at(self, rho: Array, which: Indices | slice) -> tuple[Array, Array]:
        h, k, rho = self._h[which], self._k[which], rho[:, None, None, None]
        probabilities = np.maximum(_cells(joint_probability(h, k, rho)), _LEAST_PROBABILITY)
        root = np.sqrt(1 - rho * rho)
        return probabilities, _cells(
            density(h) * density((k - rho * h) / root) / root
        ) / probabilities

    def scores(self, rho: Array, which: Indices) -> tuple[Array, Array]:
        """Return the sums of the scores and of their squares."""
        probabilities, scores = self._at(rho, which)
        weighted = self._fitted[which] * scores
        # A case in a cell that this correlation rules out pulls it back towards zero.
        ruled_out = (self._fitted[which] * (probabilities <= _LEAST_PROBABILITY)).sum((1, 2, 3))
        pull = ruled_out * rho / (1 - rho * rho) ** 2
        return weighted.sum((1, 2, 3)) - pull, (weighted * scores).sum((1, 2, 3))

    def settle(self, rho: Array) -> Settled:
        """Evaluate at the final correlations."""
        probabilities, scores = self._at(rho, slice(None))
        weights, rho = self.counts * scores / probabilities, rho[:, None, None, None]
        shared = []
        for side, (h, k, w) in enumerate(
            ((self._h, self._k, weights), (self._k.mT, self._h.mT, weights.mT))
        ):
            along = np.diff(density(h) * special.ndtr((k - rho * h) / np.sqrt(1 - rho * rho)))
            by_edge = -(np.diff(w, axis=-2, prepend=0, append=0) * along).sum(-1)
            shared.append(
                [self._chain(pair[side], x) for pair, x in zip(self._pairs, by_edge, strict=True)]
            )
        tables = np.pad(scores[:, 0], ((0, 0), (0, 1), (0, 1))).reshape(len(scores), -1)

        def of_cases(rows: slice) -> Array:
            if self._by_case:
                return (scores[:, rows] * self.counts[:, rows])[..., 0, 0]
            return np.array(
                [t[self._cell(*pair, rows)] for t, pair in zip(tables, self._pairs, strict=True)]
            )

        return Settled(of_cases, (self.counts * scores**2).sum((1, 2, 3)), *shared)

    def _chain(self, margin: Ordinal, by_edge: Array) -> Array:
        if self._by_case:
            return np.tensordot(by_edge, margin.edge_slopes)
        return by_edge[0, 1 : 1 + len(margin.thresholds)]


class Polyserial:
    """Pairs of a continuous variable and an ordinal one."""

    def __init__(self, firsts: Sequence[Continuous], seconds: Sequence[Ordinal]) -> None:
        self._firsts, self._seconds = firsts, seconds
        self._z = np.array([margin.z for margin in firsts])
        self._edges = np.array([margin.edges for margin in seconds]).transpose(2, 0, 1)
        self.counts = np.array(
            [a.present & b.present for a, b in zip(firsts, seconds, strict=True)]
        )

    def _at(self, rho: Array, which: Indices | slice) -> tuple[Array, Array]:
        """Return the derivatives in each edge and in the correlation."""
        z, edges, rho = self._z[which], self._edges[:, which], rho[:, None]
        root = np.sqrt(1 - rho * rho)
        limits = (edges - rho * z) / root
        pulls = density(limits) * (self.counts[which] / between(*limits) / root)
        pulls[0] *= -1
        return pulls, (pulls * (rho * edges - z)).sum(0) / root**2

    def scores(self, rho: Array, which: Indices) -> tuple[Array, Array]:
        """Return the sums of the scores and of their squares."""
        scores = self._at(rho, which)[1]
        return scores.sum(1), (scores * scores).sum(1)

    def settle(self, rho: Array) -> Settled:
        """Evaluate at the final correlations."""
        pulls, scores = self._at(rho, slice(None))
        by_z = -scores * (self._z + rho[:, None] * pulls.sum(0))
        by_edge = (pulls * scores).transpose(1, 2, 0)
        return Settled(
            lambda rows: scores[:, rows],
            (scores * scores).sum(1),
            [m.chain(by_z[[i]], scores[[i]])[0] for i, m in enumerate(self._firsts)],
            [np.tensordot(x, m.edge_slopes) for x, m in zip(by_edge, self._seconds, strict=True)],
        )


class Pearson:
    """Pairs of continuous variables."""

    def __init__(self, firsts: Sequence[Continuous], seconds: Sequence[Continuous]) -> None:
        self._margins = firsts, seconds
        self._z = np.array([[margin.z for margin in side] for side in self._margins])
        self.counts = np.array(
            [a.present & b.present for a, b in zip(firsts, seconds, strict=True)]
        )

    def _at(self, rho: Array, which: Indices | slice) -> tuple[Array, Array]:
        """Return the derivatives in each `z` and in the correlation."""
        z, rho = self._z[:, which], rho[:, None]
        pulls = (rho * z[::-1] - z) / (1 - rho * rho)
        return pulls, self.counts[which] * (rho / (1 - rho * rho) + pulls[0] * pulls[1])

    def scores(self, rho: Array, which: Indices) -> tuple[Array, Array]:
        """Return the sums of the scores and of their squares."""
        scores = self._at(rho, which)[1]
        return scores.sum(1), (scores * scores).sum(1)

    def settle(self, rho: Array) -> Settled:
        """Evaluate at the final correlations."""
        pulls, scores = self._at(rho, slice(None))
        first, second = (
            [m.chain(by_z[[i]], scores[[i]])[0] for i, m in enumerate(margins)]
            for margins, by_z in zip(self._margins, pulls * scores, strict=True)
        )
        return Settled(lambda rows: scores[:, rows], (scores * scores).sum(1), first, second)
