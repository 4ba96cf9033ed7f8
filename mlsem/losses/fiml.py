"""Normal maximum likelihood on incomplete rows.

The slope is that of complete data whose moments are the expected ones, and the second
derivatives are the complete data's less the missing information (Louis 1982). With `C` a row's
conditional covariance, `z` the filled row and `X = W dΣ W`, that is the sum over rows of
`tr(C X_k (z z' + C/2) X_l)`. `C` is zero outside the missing block, so the sum is sparse.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mlsem.data.patterns import Completion, Patterns
from mlsem.linalg import Array, Indices, Members, augmented, chunks, inverse_and_logdet
from mlsem.losses.normal import LOG_2PI, NormalPoint
from mlsem.structure.directions import Directions


class _Pairs:
    """The distinct entries of a symmetric matrix, and the number of the entry at `[i, j]`."""

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.tril_indices(size)
        self.number = np.empty((size, size), np.intp)
        self.number[self.rows, self.columns] = np.arange(len(self.rows))
        self.number[self.columns, self.rows] = np.arange(len(self.rows))
        self.halves = np.where(self.rows == self.columns, 0.5, 1.0)[:, None]

    def sparse_covs(self, completion: Completion) -> Any:
        """Return each row's `C` as a row of distinct entries."""
        from scipy.sparse import csr_array

        size, empty = len(self.number), np.zeros(0, np.intp)
        found: list[tuple[Any, Indices, Indices]] = [(np.zeros(0), empty, empty)]
        for (members, columns), covs in zip(
            completion.patterns.batches, completion.covs, strict=True
        ):
            i, j = np.tril_indices(columns.shape[1])
            row, k = (columns[:, i] < size).nonzero()
            i, j = i[k], j[k]
            found.append(
                (covs[row, i, j], members[row], self.number[columns[row, i], columns[row, j]])
            )
        values, rows, entries = map(np.concatenate, zip(*found, strict=True))
        return csr_array((values, (rows, entries)), shape=(len(completion.rows), len(self.rows)))


class FimlPoint(NormalPoint):
    """The discrepancy at one `Σ`."""

    def __init__(self, fiml: "Fiml", implied: Array) -> None:
        self.n, self._fiml, self._implied = fiml.patterns.n, fiml, implied
        self._invert(implied)
        self._one_precision = self.precision.reshape(implied.shape[-2:])
        self._completion = fiml.patterns.given(self._one_precision)
        deviance = self._completion.deviance(self._one_precision, self.logdet.item())
        self.value = np.full(self.logdet.shape, (deviance - fiml.saturated_deviance) / 2)
        self.sample = self._completion.moments

    def _missing(self, dense: Callable[[slice], Array], weight: float) -> Array:
        """Return the matrix of the form `Σ tr(C X (dense + weight · C) Y)` in `X` and `Y`."""
        pairs, shares = self._fiml.pairs, self._fiml.patterns.shares
        covs, count = pairs.sparse_covs(self._completion), len(pairs.rows)
        sums = np.zeros((count, count))
        for rows in chunks(len(shares), count):
            some = covs[rows]
            sums += some.T @ (dense(rows) + some.toarray() * (weight * shares[rows, None]))
        sums += sums.T.copy()
        form = np.empty(sums.shape)
        for rows in chunks(count, 8 * count):
            first, second = pairs.number[pairs.rows[rows]], pairs.number[pairs.columns[rows]]
            i, j, first = pairs.rows, pairs.columns, first * count
            form[rows] = sums.take(first[:, i] + second[:, j]) + sums.take(
                first[:, j] + second[:, i]
            )
        return form

    @cached_property
    def _observed_missing(self) -> Array:
        filled, pairs = self._completion.rows, self._fiml.pairs
        return self._missing(
            lambda rows: filled[rows].take(pairs.rows, 1) * filled[rows].take(pairs.columns, 1), 0.5
        )

    @cached_property
    def _expected_missing(self) -> Array:
        pairs, shares = self._fiml.pairs, self._fiml.patterns.shares
        implied = self._implied[..., pairs.rows, pairs.columns].ravel()
        return self._missing(lambda rows: shares[rows, None] * implied, -0.5)

    def _entries(self, directions: Directions) -> Array:
        pairs = self._fiml.pairs
        return (
            directions.transformed(self.precision).entries(pairs.rows, pairs.columns) * pairs.halves
        )

    def information(self, directions: Directions, other: Directions | None = None) -> Array:
        """Return the complete data's information less `Σ tr(C X_k (Σ - C/2) X_l)` over the rows."""
        left = self._entries(directions)
        right = left if other is None else self._entries(other)
        lost = left.mT @ (self._expected_missing @ right)
        return super().information(directions, other) - lost

    def information_diagonal(self, directions: Directions) -> Array:
        """Return the diagonal of `information`."""
        entries = self._entries(directions)
        lost = (entries * (self._expected_missing @ entries)).sum(-2)
        return super().information_diagonal(directions) - lost

    def hessian(self, directions: Directions) -> Array:
        """Return the complete data's Hessian less the missing information, as `(k, k)`."""
        entries = self._entries(directions)
        return super().hessian(directions) - entries.mT @ (self._observed_missing @ entries)

    def scores(self, directions: Directions, values: Array) -> Array:
        """Return the score of each filled row plus `tr(C X_k) / 2`, as `(rows, k)`."""
        completion = Patterns.of_cases(values).given(self._one_precision)
        unseen = self._fiml.pairs.sparse_covs(completion) @ self._entries(directions)
        return super().scores(directions, completion.rows[:, 1:]) + unseen


class Fiml:
    """The discrepancy from centred rows, whose saturated covariances are `cov`."""

    def __init__(self, values: Array, weights: Array | None, cov: Array) -> None:
        self.patterns = Patterns.compressed(values, weights)
        self.pairs = _Pairs(len(cov) + 1)
        precision, logdet = inverse_and_logdet(augmented(cov))
        self.saturated_deviance = self.patterns.given(precision).deviance(precision, float(logdet))

    def at(self, implied: Array, members: Members = None) -> FimlPoint:
        """Evaluate at implied moments. A batch can have only one member."""
        return FimlPoint(self, implied)

    @property
    def saturated_loglik(self) -> Array:
        """The log-likelihood of one row on average, where the value is zero."""
        patterns = self.patterns
        n_values = patterns.shares @ (~patterns.absent[:, 1:]).sum(1)
        return np.asarray(-(self.saturated_deviance + n_values * LOG_2PI) / (2 * patterns.n))
