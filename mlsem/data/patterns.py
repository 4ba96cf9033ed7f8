"""Incomplete rows, and the normal distribution of what they lack given what they have.

For `z = (1, x)` with second moments `Σ = W^-1`, the missing part `m` has the covariance
`C = W[m, m]^-1` and the mean `-C W[m, o] z[o]`. Only those small blocks are inverted, in
batches of rows that lack about as many values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlsem.linalg import Array, Indices, Mask

_WIDTH_STEP = 4


def pattern_codes(absent: Mask) -> tuple[Indices, Indices, Indices]:
    """Return a row that shows each pattern, each row's pattern, and each pattern's count."""
    packed = np.ascontiguousarray(np.packbits(absent, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


def _filled_with_zeros(values: Array) -> tuple[Array, Mask]:
    rows = np.column_stack([np.ones(len(values)), values])
    absent = np.isnan(rows)
    rows[absent] = 0
    return rows, absent


class Patterns:
    """Rows `z`, of shape `(rows, 1 + p)`, with zeros where `absent`.

    Each stands for `shares` cases, and is scaled so that `Σ z z'` is theirs.
    """

    def __init__(self, rows: Array, absent: Mask, shares: Array) -> None:
        self.rows, self.absent, self.shares = rows, absent, shares
        self.n = float(shares.sum())
        size, counts = rows.shape[1], absent.sum(1)
        widths = -(-counts // _WIDTH_STEP)
        # A row that lacks fewer values than its batch is padded with variables past the last.
        self.batches: list[tuple[Indices, Indices]] = []
        for width in np.unique(widths[widths > 0]):
            members = (widths == width).nonzero()[0]
            slots = np.arange(counts[members].max())
            columns = np.argsort(~absent[members], axis=1, kind="stable")[:, : len(slots)]
            padded = np.where(slots < counts[members, None], columns, size + slots)
            self.batches.append((members, padded))
        self.padded_size = size + int(counts.max(initial=0))

    @classmethod
    def of_cases(cls, values: Array) -> "Patterns":
        """Keep one row for each case; `values` has NaN where missing."""
        rows, absent = _filled_with_zeros(values)
        return cls(rows, absent, np.ones(len(rows)))

    @classmethod
    def compressed(cls, values: Array, weights: Array | None = None) -> "Patterns":
        """Replace a pattern's many rows by a few with the same sums of products."""
        rows, absent = _filled_with_zeros(values)
        size = rows.shape[1]
        shares = np.ones(len(rows)) if weights is None else weights.copy()
        rows *= np.sqrt(shares)[:, None]
        _, codes, counts = pattern_codes(absent)
        order = codes.argsort(kind="stable")
        ends = counts.cumsum()
        keep = np.ones(len(rows), bool)
        for code in (counts > size).nonzero()[0]:
            members = order[ends[code] - counts[code] : ends[code]]
            rows[members[:size]] = np.linalg.qr(rows[members], mode="r")
            shares[members[:size]] = shares[members].sum() / size
            keep[members[size:]] = False
        return cls(rows[keep], absent[keep], shares[keep])

    @cached_property
    def places(self) -> list[Indices]:
        """For each batch, where its blocks lie in a flattened matrix of the padded size."""
        return [
            columns[:, :, None] * self.padded_size + columns[:, None, :]
            for _, columns in self.batches
        ]

    def given(self, precision: Array) -> "Completion":
        """Condition each row's missing values on its observed ones."""
        size, padded = len(precision), np.eye(self.padded_size)
        padded[:size, :size] = precision
        weighted_rows = self.rows @ padded[:size]
        filled = np.zeros(weighted_rows.shape)
        filled[:, :size] = self.rows
        covs: list[Any] = []
        logdets = np.zeros(len(filled))
        for (members, columns), places in zip(self.batches, self.places, strict=True):
            blocks, at = padded.take(places), (members[:, None], columns)
            covs.append(np.linalg.inv(blocks))
            logdets[members] = np.linalg.slogdet(blocks)[1]
            filled[at] = -np.einsum("rij,rj->ri", covs[-1], weighted_rows[at])
        return Completion(self, filled[:, :size], covs, logdets)


@dataclass(frozen=True, eq=False)
class Completion:
    """Rows with their conditional means filled in, each batch's `C`, and each `log|W[m, m]|`."""

    patterns: Patterns
    rows: Array
    covs: list[Array]
    logdets: Array

    @cached_property
    def products(self) -> Array:
        """The sum of `z z'` over the filled rows."""
        return self.rows.T @ self.rows

    @cached_property
    def spread(self) -> Array:
        """The sum of the conditional covariances, each in its place among all variables."""
        patterns, size = self.patterns, self.rows.shape[1]
        total = np.zeros(patterns.padded_size**2)
        for (members, _), places, covs in zip(
            patterns.batches, patterns.places, self.covs, strict=True
        ):
            weighted = covs * patterns.shares[members, None, None]
            total += np.bincount(places.ravel(), weighted.ravel(), len(total))
        return total.reshape(patterns.padded_size, -1)[:size, :size]

    @cached_property
    def moments(self) -> Array:
        """The expected second moments of the complete data."""
        return (self.products + self.spread) / self.patterns.n

    def deviance(self, precision: Array, logdet: float) -> float:
        """Return -2 times the observed values' log-likelihood, without its constant.

        A row adds `log|Σ| + log|W[m, m]| + z' W z - 1`, with `z` filled in. `logdet` is `log|Σ|`.
        """
        patterns = self.patterns
        logdets = patterns.n * logdet + patterns.shares @ self.logdets
        return float(logdets + (precision * self.products).sum() - patterns.n)
