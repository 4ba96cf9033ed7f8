"""Thresholds and polychoric, polyserial and Pearson correlations, with their covariance.

Margins are estimated first, and each correlation then by ML with its margins fixed (Olsson 1979;
Olsson, Drasgow and Dorans 1982). The covariance of both steps is that of Muthén (1984). Each
statistic uses all the cases that have its variables.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mlsem.data.arrangement import Arrangement, Statistics
from mlsem.data.bivariate import PairScores, Pearson, Polychoric, Polyserial
from mlsem.data.margins import Continuous, Ordinal, between, density, fit_continuous, fit_ordinal
from mlsem.errors import SemError, in_group, listing
from mlsem.linalg import Array, Indices, chunks

STRONGEST = 0.999  # as in lavaan
_NEARLY_ONE = 0.99
_ITERATIONS = 60
_TOLERANCE = 1e-7  # a secant step this small leaves an error far smaller

Margin = Ordinal | Continuous
Pairs = Polychoric | Polyserial | Pearson


def latent_statistics(
    values: Array, arrangement: Arrangement, label: Any, as_correlations: bool = False
) -> tuple[Statistics, list[str]]:
    """Estimate one group's statistics from `values`, `(n, p)`, and return any warnings.

    Ordinal columns hold codes from 0. A pair with a continuous variable gets a covariance, unless
    `as_correlations`. `gamma` is the mean outer product of the cases' influences. That on a
    correlation is `(n s - C' u) / Σ s²`, for its score `s`, the influence `u` on its margins, and
    the sums `C` of `s` times the scores in those margins.
    """
    x = values[:, arrangement.given - 1]
    origin = x.mean(0)
    x = x - origin
    margins = [_margin(values[:, i - 1], x, arrangement, i, label) for i in arrangement.outcomes]
    ends = np.cumsum([len(margin.estimates) for margin in margins])
    spans = [slice(end - len(m.estimates), end) for m, end in zip(margins, ends, strict=True)]
    first, second = np.triu_indices(len(margins), 1)
    names = [arrangement.names[i] for i in arrangement.outcomes]
    pair_names = np.array(
        [f"{names[i]} and {names[j]}" for i, j in zip(first, second, strict=True)]
    )
    is_ordinal = arrangement.is_ordinal[arrangement.outcomes]
    swap = is_ordinal[first] & ~is_ordinal[second]  # a polyserial pair has its continuous one first
    first, second = np.where(swap, second, first), np.where(swap, first, second)

    rho = _rough_correlations(margins)[first, second]
    squares = np.empty(len(first))
    shared = np.zeros((len(first), ends[-1]))
    runs: list[tuple[Indices, PairScores]] = []
    filled = []
    for which, pairs in _batches(margins, first, second, bool(x.size)):
        if len(never := which[pairs.overlap == 0]):
            raise SemError(
                f"These pairs are never observed together{in_group(label)}, so they have no "
                f"correlation: {listing(pair_names[never])}. Leave one of each out."
            )
        if isinstance(pairs, Polychoric):
            filled += list(pair_names[which[pairs.fill_empty_cells()]])
        rho[which] = _maximize(pairs, rho[which])
        runs.append((which, final := pairs.at_estimates(rho[which])))
        squares[which] = final.squares
        for k, a, b in zip(which, final.with_first, final.with_second, strict=True):
            shared[k, spans[first[k]]], shared[k, spans[second[k]]] = a, b

    n, count = len(values), len(arrangement)
    gamma = np.zeros((count, count))
    with_margin = [((first == i) | (second == i)).nonzero()[0] for i in range(len(margins))]
    for rows in chunks(n, count // 4):
        influence = np.empty((count, rows.stop - rows.start))
        of_pairs = influence[arrangement.pairs]
        for which, final in runs:
            of_pairs[which] = n * final.scores(rows)
        for margin, span, which in zip(margins, spans, with_margin, strict=True):
            influence[span] = margin.influence[rows].T
            of_pairs[which] -= shared[which, span] @ influence[span]
        of_pairs /= np.maximum(squares, 1e-100)[:, None]
        gamma += influence @ influence.T
    estimates = np.concatenate([*(margin.estimates for margin in margins), rho])
    gamma /= n
    _uncentre(estimates, gamma, arrangement, origin)
    if not as_correlations:
        _to_covariances(estimates, gamma, arrangement)
    notes = list(_notes(filled, pair_names[np.abs(rho) > _NEARLY_ONE], label))
    return Statistics(arrangement, estimates, gamma), notes


def _margin(column: Array, x: Array, arrangement: Arrangement, variable: int, label: Any) -> Margin:
    if not arrangement.is_ordinal[variable]:
        margin: Margin = fit_continuous(column, x)
        hint = "It seems to have only two values: list it in ordered."
    else:
        margin = fit_ordinal(column, int(np.nanmax(column)) + 1, x)
        hint = "The covariates predict one of its categories perfectly: merge categories."
    if not np.isfinite(margin.estimates.sum() + margin.influence.sum()):
        name = arrangement.names[variable]
        raise SemError(f"The distribution of '{name}'{in_group(label)} cannot be estimated. {hint}")
    return margin


def _expected_response(margin: Margin) -> Array:
    if isinstance(margin, Continuous):
        return margin.z
    return -np.diff(density(margin.edges))[:, 0] / between(*margin.edges.T) * margin.present


def _rough_correlations(margins: Sequence[Margin]) -> Array:
    """Correlate the cases' expected latent responses, and undo most of the attenuation."""
    scores = np.array([_expected_response(margin) for margin in margins])
    products = scores @ scores.T / scores.shape[1]
    return np.clip(products / np.outer(products.diagonal(), products.diagonal()), -0.9, 0.9)


def _batches(
    margins: Sequence[Any], first: Indices, second: Indices, by_case: bool
) -> Iterator[tuple[Indices, Pairs]]:
    """Split the pairs by kind, in batches of a bounded size."""
    is_ordinal = np.array([isinstance(margin, Ordinal) for margin in margins], np.intp)
    kinds = is_ordinal[first] + is_ordinal[second]
    n = len(margins[0].present)
    for kind in range(3):
        members = (kinds == kind).nonzero()[0]
        for run in chunks(len(members), 64 * n if by_case or kind < 2 else 256, least=1):
            which = members[run]
            sides = [margins[i] for i in first[which]], [margins[j] for j in second[which]]
            if kind == 2:
                yield which, Polychoric(*sides, by_case)
            else:
                yield which, Polyserial(*sides) if kind else Pearson(*sides)


def _maximize(pairs: Pairs, start: Array) -> Array:
    """Find each score's zero by secant steps, bisecting where one leaves its bracket."""
    result = start.copy()
    which: Any = np.arange(len(start))
    rho: Any = start
    low, high = np.full(len(start), -1.0), np.full(len(start), 1.0)
    score, curvature = pairs.scores(rho, which)
    for _ in range(_ITERATIONS):
        rising = np.where(score == 0, rho > 0, score > 0)  # it underflows on the way to ±1
        low, high = np.where(rising, rho, low), np.where(rising, high, rho)
        moved = rho + score / curvature
        inside = (curvature > 0) & (low <= moved) & (moved <= high)
        moved = np.where(inside, moved, (low + high) / 2)
        result[which] = moved = np.clip(moved, -STRONGEST, STRONGEST)
        going = np.abs(moved - rho) > _TOLERANCE
        if not going.any():
            break
        which, moved, rho, score, low, high = (
            x[going] for x in (which, moved, rho, score, low, high)
        )
        new_score = pairs.scores(moved, which)[0]
        curvature = (score - new_score) / (moved - rho)
        rho, score = moved, new_score
    return result


def _uncentre(estimates: Array, gamma: Array, arrangement: Arrangement, origin: Array) -> None:
    """Give the thresholds and intercepts their values where the covariates are zero."""
    for variable in arrangement.outcomes if len(origin) else ():
        own = arrangement.row == variable
        targets = (own & (arrangement.column == 0)).nonzero()[0]
        slopes = targets[-1] + 1 + np.arange(len(origin))
        weights = origin if arrangement.is_ordinal[variable] else -origin
        for array in (estimates, gamma, gamma.T):
            array[targets] += weights @ array[slopes]


def _to_covariances(estimates: Array, gamma: Array, arrangement: Arrangement) -> None:
    """Multiply each correlation by the SD of each of its continuous variables."""
    all_pairs = np.arange(len(arrangement))[arrangement.pairs]
    for variance in (arrangement.row == arrangement.column).nonzero()[0]:
        variable = arrangement.row[variance]
        involved = (arrangement.row == variable) | (arrangement.column == variable)
        pairs = all_pairs[involved[all_pairs]]
        sd = np.sqrt(estimates[variance])
        by_variance = estimates[pairs] / (2 * sd)
        for array in (gamma, gamma.T):
            array[pairs] = sd * array[pairs] + np.outer(by_variance, array[variance])
        estimates[pairs] *= sd


def _notes(filled: Sequence[str], extreme: Any, label: Any) -> Iterator[str]:
    if filled:
        yield (
            f"The 2×2 table has an empty cell{in_group(label)} for {listing(filled)}. Half a case "
            "was moved into it, as lavaan does, so that correlation is uncertain."
        )
    if len(extreme):
        yield (
            f"The correlation is nearly ±1{in_group(label)} between {listing(extreme)}, and is "
            f"held within ±{STRONGEST}. Drop or merge one item of each such pair."
        )
