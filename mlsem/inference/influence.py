"""Each case's influence on the estimating equations, summed as the sampling design requires."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlsem.data.sample import Cases, Group, Sample
from mlsem.errors import SemError
from mlsem.estimation.model import Model
from mlsem.linalg import Array, Indices, chunks, submatrix
from mlsem.losses.base import LossPoint
from mlsem.losses.normal import NormalPoint
from mlsem.structure.directions import Directions, free_moments
from mlsem.structure.layout import Layout

Rows = slice | Indices


class Influence(NamedTuple):
    """A function `of` some of one group's rows, which gives `width` numbers for each row."""

    group: Group
    of: Callable[[Rows], Array]
    width: int

    def weighted(self, rows: Rows) -> Array:
        """Return the values of these rows, times their sampling weights."""
        weights = cases_of(self.group).weights
        return self.of(rows) if weights is None else self.of(rows) * weights[rows, None]

    def times(self, matrix: Array) -> "Influence":
        """Return linear combinations of the columns."""
        return Influence(self.group, lambda rows: self.of(rows) @ matrix, matrix.shape[1])


def cases_of(group: Group, purpose: str = "A robust estimator") -> Cases:
    """Return a group's rows, which summary statistics do not have."""
    if group.cases is None:
        raise SemError(
            f"{purpose} needs the raw data in memory, not sample_cov or a Dask DataFrame."
        )
    return group.cases


def _runs(count: int, width: int) -> Iterator[slice]:
    return chunks(count, 8 * width, least=256)  # short runs stay in the cache


def _cluster_totals(influence: Influence, clusters: Indices) -> Array:
    """Sum the rows of each of a run of sorted clusters; one that the group lacks gets zeros."""
    order, codes = cases_of(influence.group).by_cluster
    inside = slice(*codes.searchsorted([clusters[0], clusters[-1] + 1]))
    order, places = order[inside], clusters.searchsorted(codes[inside])
    totals = np.zeros((len(clusters), influence.width))
    for run in _runs(len(order), influence.width):
        found, starts = np.unique(places[run], return_index=True)
        totals[found] += np.add.reduceat(influence.weighted(order[run]), starts)
    return totals


def by_sampling_unit(influences: Sequence[Influence], clusters: Indices) -> Iterator[Array]:
    """Yield runs of independent units, with the columns of these influences side by side.

    The influences belong to one `Subsample`. A unit is a weighted case, or the total of one of
    its `k` `clusters` times `sqrt(k / (k - 1))`.
    """
    width, k = sum(each.width for each in influences), len(clusters)
    for run in _runs(k or influences[0].group.n, width):
        if k:
            parts = [_cluster_totals(x, clusters[run]) * (k / (k - 1)) ** 0.5 for x in influences]
        else:
            parts = [each.weighted(run) for each in influences]
        yield parts[0] if len(parts) == 1 else np.hstack(parts)


def assembled(parts: Sequence[Array], places: Sequence[Indices], size: int) -> Array:
    """Add square matrices into one; `places` say where each one's rows and columns belong."""
    total = np.zeros(size * size)
    for part, at in zip(parts, places, strict=True):
        np.add.at(total, (at[:, None] * size + at).ravel(), part.ravel())
    return total.reshape(size, size)


def sum_of_products(
    sample: Sample, influences: Sequence[Influence], places: Sequence[Indices], size: int
) -> Array:
    """Return the sandwich's meat `Σ s s'`, over the sampling units of all groups.

    A unit's `s` has `size` entries, and `places[g]` says to which of them each column of group
    `g`'s influence adds.
    """
    parts, joined = [], []
    for linked, clusters in sample.subsamples:
        joined.append(at := np.concatenate([places[g] for g in linked]))
        parts.append(np.zeros((len(at), len(at))))
        for values in by_sampling_unit([influences[g] for g in linked], clusters):
            parts[-1] += values.T @ values
    return assembled(parts, joined, size)


def case_scores(group: Group, point: LossPoint, n_cells: int) -> Influence:
    """Use the derivatives of each case's log-likelihood in the selected cells (White 1982)."""
    values = cases_of(group).values
    return Influence(group, lambda rows: point.scores(values[rows]), n_cells)


def likelihood_scores(group: Group, point: NormalPoint, directions: Directions) -> Influence:
    """Use the derivatives of each case's normal log-likelihood in any directions."""
    values = cases_of(group).values
    return Influence(group, lambda rows: point.scores(directions, values[rows]), len(directions))


def saturated_directions(
    model: Model, layout: Layout, moments: Array, explained: bool = True
) -> Directions:
    """Span every moment that the model explains, orthogonally for complete data at `moments`.

    The basis is the Cholesky factor of `moments`, with the constant and covariates first. If not
    `explained`, span the other moments instead: those that the model takes as given.
    """
    given = np.append(0, layout.given)
    order = np.array(list(dict.fromkeys([*given.tolist(), *range(len(moments))])))
    basis = np.empty(moments.shape)
    basis[order] = np.linalg.cholesky(submatrix(moments, order))
    rows, columns = np.tri(len(moments), dtype=bool).nonzero()
    is_explained = (rows >= len(given)) & (columns >= (0 if model.defaults.meanstructure else 1))
    wanted = is_explained if explained else ~is_explained
    return free_moments(basis, rows[wanted], columns[wanted])
