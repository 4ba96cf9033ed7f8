"""The bivariate normal likelihoods of pairs of variables, with their margins held fixed.

Each class holds many pairs. `scores` differentiates in each pair's correlation `ρ`. `at_estimates`
also returns the sums of that score times the scores in the margins' estimates.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mlsem.data.margins import FAR, Continuous, Ordinal, between, density
from mlsem.linalg import Array, Indices, Mask

_LEAST_PROBABILITY = 1e-14  # differences of the distribution function are noise below this
_RULES = [np.polynomial.legendre.leggauss(count) for count in (2, 4, 8)]
_PANEL, _ALMOST_ONE = 0.6, 1 - 1e-15


class PairScores(NamedTuple):
    """The cases' scores in the pairs' correlations, at the estimates.

    `scores` gives them for a run of cases, `(pairs, cases)`, and `squares` is their sum of squares.
    `with_first` and `with_second` are their sums of products with the scores in each margin.
    """

    scores: Callable[[slice], Array]
    squares: Array
    with_first: Sequence[Array]
    with_second: Sequence[Array]


class _Corners:
    """The bivariate normal density at points `(h, k)`, and its integral over the correlation.

    That integral is the change of the distribution function (Plackett 1954). It is taken over
    Fisher's z, in which the integrand stays smooth however near the correlation is to ±1.
    """

    def __init__(self, h: Array, k: Array) -> None:
        self._products, self._squares = h * k, (h * h + k * k) / 2

    def density(self, rho: Array, which: Any = ..., weight: Any = 1.0) -> Array:
        result = self._products[which] * rho
        result -= self._squares[which]
        result *= 1 / (1 - rho * rho)
        np.exp(np.maximum(result, -300, out=result), out=result)  # underflow is slow
        result *= weight / (2 * np.pi * np.sqrt(1 - rho * rho))
        return result

    def change(self, start: Array, end: Array, which: Any = ...) -> Array:
        start, length = np.arctanh(start), np.arctanh(end) - np.arctanh(start)
        longest = np.abs(length).max(initial=0)
        nodes, weights = _RULES[2 if longest > 0.1 else 1 if longest > 0.003 else 0]
        panels, total = 1 + int(longest / _PANEL), np.zeros(())
        for panel in range(panels):
            for node, weight in zip(nodes, weights, strict=True):
                rho = np.tanh(start + length * (panel + (1 + node) / 2) / panels)
                total = total + self.density(rho, which, (1 - rho * rho) * weight)
        return total * (length / (2 * panels))


def joint_probability(h: Array, k: Array, rho: Array) -> Array:
    """Return `P(X < h, Y < k)` for standard normal variables."""
    h, k, rho = np.broadcast_arrays(np.clip(h, -FAR, FAR), np.clip(k, -FAR, FAR), rho)
    rho = np.clip(rho, -_ALMOST_ONE, _ALMOST_ONE)
    return special.ndtr(h) * special.ndtr(k) + _Corners(h, k).change(0 * rho, rho)


def _cells(corners: Array) -> Array:
    rows = corners[1:] - corners[:-1]
    return rows[:, 1:] - rows[:, :-1]


def _both_present(
    firsts: Sequence[Ordinal | Continuous], seconds: Sequence[Ordinal | Continuous]
) -> Mask:
    return np.array([a.present & b.present for a, b in zip(firsts, seconds, strict=True)])


class Polychoric:
    """Pairs of ordinal variables, whose log-likelihood is `Σ n_ij log π_ij(ρ)` (Olsson 1979).

    `π_ij` is the normal probability of a rectangle. Without covariates a pair has one table of
    counts `n_ij`. With covariates each case has its own edges, and so a table of one cell. The
    axes are the two variables, the pair and the table.
    """

    def __init__(
        self, firsts: Sequence[Ordinal], seconds: Sequence[Ordinal], by_case: bool
    ) -> None:
        self._pairs = list(zip(firsts, seconds, strict=True))
        self._by_case = by_case
        margins = {id(margin): margin for margin in (*firsts, *seconds)}
        self._size = size = 1 if by_case else 1 + max(len(m.thresholds) for m in margins.values())
        edges = {key: self._edges(margin) for key, margin in margins.items()}
        h, k = (np.stack([edges[id(margin)] for margin in side], 1) for side in (firsts, seconds))
        self._h, self._k = h[:, None], k[None]
        self._codes = {key: np.where(m.present, m.codes, size) for key, m in margins.items()}
        if by_case:
            self._counts = _both_present(firsts, seconds)[None, None].astype(float)
        else:
            tables = [
                np.bincount(self._cell(*pair), minlength=(size + 1) ** 2) for pair in self._pairs
            ]
            self._counts = np.array(tables, float).T.reshape(size + 1, size + 1, -1, 1)[:-1, :-1]
        self.overlap = self._counts.sum((0, 1, 3))
        self._fitted = self._counts.copy()
        # The cells' probabilities follow each pair's correlation as it moves, from zero.
        self._corners = _Corners(self._h, self._k)
        self._rho = np.zeros((len(firsts), 1))
        self._probabilities = between(h[:-1], h[1:])[:, None] * between(k[:-1], k[1:])

    def _cell(self, first: Ordinal, second: Ordinal, rows: slice = slice(None)) -> Indices:
        """Find each case's cell, in a table with one more row and column for missing values."""
        return self._codes[id(first)][rows] * (self._size + 1) + self._codes[id(second)][rows]

    def _edges(self, margin: Ordinal) -> Array:
        if self._by_case:
            return margin.edges.T
        padding = [FAR] * (self._size - len(margin.thresholds))
        return np.array([-FAR, *margin.thresholds, *padding])[:, None]

    def fill_empty_cells(self) -> list[int]:
        """Move half a case into the empty cell of each 2×2 table, keeping its margins."""
        filled = []
        for i, (first, second) in enumerate(() if self._by_case else self._pairs):
            table = self._fitted[:2, :2, i, 0]
            if len(first.thresholds) == len(second.thresholds) == 1 and (table == 0).sum() == 1:
                checker = np.array([[0.5, -0.5], [-0.5, 0.5]])
                table += checker if 0 in table.diagonal() else -checker
                filled.append(i)
        return filled

    def _move(self, rho: Array, which: Indices | slice) -> tuple[Array, Array]:
        """Return the cells' probabilities and scores at new correlations."""
        which = slice(None) if len(rho) == len(self._rho) else which
        rho = rho[:, None]
        at = np.s_[:, :, which]
        self._probabilities[at] += _cells(self._corners.change(self._rho[which], rho, at))
        self._rho[which] = rho
        probabilities = np.maximum(self._probabilities[at], _LEAST_PROBABILITY)
        return probabilities, _cells(self._corners.density(rho, at)) / probabilities

    def scores(self, rho: Array, which: Indices) -> tuple[Array, Array]:
        """Return the sums of the scores and of their squares."""
        probabilities, scores = self._move(rho, which)
        counts = self._fitted[:, :, which]
        weighted = counts * scores
        # A case in a cell that this correlation rules out draws it back towards zero.
        ruled_out = (counts * (probabilities <= _LEAST_PROBABILITY)).sum((0, 1, 3))
        barrier = ruled_out * rho / (1 - rho * rho) ** 2
        return weighted.sum((0, 1, 3)) - barrier, (weighted * scores).sum((0, 1, 3))

    def at_estimates(self, rho: Array) -> PairScores:
        """Evaluate at the final correlations."""
        probabilities, scores = self._move(rho, slice(None))
        rho = rho[:, None]
        h, k, weights = self._h, self._k, self._counts * scores / probabilities
        shared = []
        for side in range(2):
            conditional = special.ndtr((k - rho * h) / np.sqrt(1 - rho * rho))
            along = density(h) * np.diff(conditional, axis=1)
            by_edge = -(np.diff(weights, axis=0, prepend=0, append=0) * along).sum(1)
            margins = [pair[side] for pair in self._pairs]
            shared.append([self._chain(x, by_edge[:, i]) for i, x in enumerate(margins)])
            h, k, weights = k.swapaxes(0, 1), h.swapaxes(0, 1), weights.swapaxes(0, 1)
        tables = np.zeros((len(rho), self._size + 1, self._size + 1))
        tables[:, :-1, :-1] = scores[..., 0].transpose(2, 0, 1)
        pairs = list(zip(tables, self._pairs, strict=True))

        def of_cases(rows: slice) -> Array:
            if self._by_case:
                return scores[0, 0, :, rows] * self._counts[0, 0, :, rows]
            return np.array([table.take(self._cell(*pair, rows)) for table, pair in pairs])

        return PairScores(of_cases, (self._counts * scores**2).sum((0, 1, 3)), *shared)

    def _chain(self, margin: Ordinal, by_edge: Array) -> Array:
        if self._by_case:
            return by_edge.T.ravel() @ margin.edge_slopes.reshape(by_edge.size, -1)
        return by_edge[1 : 1 + len(margin.thresholds), 0]


class Polyserial:
    """Pairs of a continuous variable and an ordinal one (Olsson, Drasgow and Dorans 1982).

    Given the first's z-score, a case between the edges `a` and `b` has the probability
    `Φ((b - ρ z) / √(1 - ρ²)) - Φ((a - ρ z) / √(1 - ρ²))`. Arrays end in the axes `(pairs, cases)`.
    """

    def __init__(self, firsts: Sequence[Continuous], seconds: Sequence[Ordinal]) -> None:
        self._firsts, self._seconds = firsts, seconds
        self._z = np.array([margin.z for margin in firsts])
        self._edges = np.array([margin.edges for margin in seconds]).transpose(2, 0, 1)
        self._present = _both_present(firsts, seconds)
        self.overlap = self._present.sum(1)

    def _at(self, rho: Array, which: Indices | slice) -> tuple[Array, Array]:
        """Return the derivatives in each edge and in the correlation."""
        z, edges, rho = self._z[which], self._edges[:, which], rho[:, None]
        root = np.sqrt(1 - rho * rho)
        bounds = (edges - rho * z) / root
        slopes = density(bounds) * (self._present[which] / between(*bounds) / root)
        slopes[0] *= -1
        return slopes, (slopes * (rho * edges - z)).sum(0) / root**2

    def scores(self, rho: Array, which: Indices) -> tuple[Array, Array]:
        """Return the sums of the scores and of their squares."""
        scores = self._at(rho, which)[1]
        return scores.sum(1), (scores * scores).sum(1)

    def at_estimates(self, rho: Array) -> PairScores:
        """Evaluate at the final correlations."""
        slopes, scores = self._at(rho, slice(None))
        by_z = -scores * (self._z + rho[:, None] * slopes.sum(0))
        by_edge = (slopes * scores).transpose(1, 2, 0)
        return PairScores(
            lambda rows: scores[:, rows],
            (scores * scores).sum(1),
            [m.chain(by_z[[i]], scores[[i]])[0] for i, m in enumerate(self._firsts)],
            [np.tensordot(x, m.edge_slopes) for x, m in zip(by_edge, self._seconds, strict=True)],
        )


class Pearson:
    """Pairs of continuous variables. Arrays end in the axes `(pairs, cases)`.

    A case's log-likelihood is `-log(1 - ρ²) / 2 - (z₁² - 2 ρ z₁ z₂ + z₂²) / 2 (1 - ρ²)`.
    """

    def __init__(self, firsts: Sequence[Continuous], seconds: Sequence[Continuous]) -> None:
        self._margins = firsts, seconds
        self._z = np.array([[margin.z for margin in side] for side in self._margins])
        self._present = _both_present(firsts, seconds)
        self.overlap = self._present.sum(1)

    def _at(self, rho: Array, which: Indices | slice) -> tuple[Array, Array]:
        """Return the derivatives in each `z` and in the correlation."""
        z, rho = self._z[:, which], rho[:, None]
        slopes = (rho * z[::-1] - z) / (1 - rho * rho)
        return slopes, self._present[which] * (rho / (1 - rho * rho) + slopes[0] * slopes[1])

    def scores(self, rho: Array, which: Indices) -> tuple[Array, Array]:
        """Return the sums of the scores and of their squares."""
        scores = self._at(rho, which)[1]
        return scores.sum(1), (scores * scores).sum(1)

    def at_estimates(self, rho: Array) -> PairScores:
        """Evaluate at the final correlations."""
        slopes, scores = self._at(rho, slice(None))
        first, second = (
            [m.chain(by_z[[i]], scores[[i]])[0] for i, m in enumerate(margins)]
            for margins, by_z in zip(self._margins, slopes * scores, strict=True)
        )
        return PairScores(lambda rows: scores[:, rows], (scores * scores).sum(1), first, second)
