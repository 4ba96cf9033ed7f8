"""The vector of sample statistics that least squares fits, and where each entry belongs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlsem import limits
from mlsem.linalg import Array, Indices


class Arrangement:
    """Each statistic's place in a matrix over the constant (0) and the observed variables.

    The variables that are not `given` each have, in turn, their thresholds or intercept, their
    slopes on the given ones and, unless ordinal, their variance. Their covariances follow.
    `threshold` numbers the thresholds, and is -1 elsewhere.
    """

    def __init__(
        self,
        names: Sequence[str],
        n_thresholds: Mapping[str, int],
        given: Sequence[str],
        with_means: bool,
    ) -> None:
        self.names = ("1", *names)
        numbered = list(enumerate(names, 1))
        self.given = np.array([i for i, name in numbered if name in given], np.intp)
        self.outcomes = np.array([i for i, name in numbered if name not in given], np.intp)
        self.is_ordinal = np.array([name in n_thresholds for name in self.names])
        count = len(self.outcomes) * (len(self.outcomes) + 1 + 2 * len(self.given)) // 2
        limits.check_limit(count, limits.STATISTICS, "sample statistics to fit by least squares")
        places = []
        for i in self.outcomes:
            slopes = [(i, j) for j in self.given]
            if self.is_ordinal[i]:
                places += [(i, 0)] * n_thresholds[self.names[i]] + slopes
            else:
                intercept = [(i, 0)] if with_means else []
                places += [*intercept, *slopes, (i, i)]
        first, second = np.triu_indices(len(self.outcomes), 1)
        self.pairs = slice(len(places), len(places) + len(first))
        rows, columns = np.array(places, np.intp).reshape(-1, 2).T
        self.row = np.append(rows, self.outcomes[first])
        self.column = np.append(columns, self.outcomes[second])
        is_threshold = self.is_ordinal[self.row] & (self.column == 0)
        self.threshold = np.where(is_threshold, is_threshold.cumsum() - 1, -1)

    def __len__(self) -> int:
        return len(self.row)

    def labels(self) -> list[str]:
        """Name each statistic as lavaan does."""
        labels, seen = [], dict.fromkeys(self.names, 0)
        for i, j, threshold in zip(self.row, self.column, self.threshold, strict=True):
            lhs, op = self.names[i], "~" if j == 0 or j in self.given else "~~"
            if threshold >= 0:
                seen[lhs] += 1
                labels.append(f"{lhs}|t{seen[lhs]}")
            else:
                labels.append(f"{lhs}{op}{self.names[j]}")
        return labels

    def matrix(self, values: Array, diagonal: float = 0.0) -> Array:
        """Put all but the thresholds in their places; ordinal variables get this `diagonal`."""
        matrix, kept = np.diag(np.where(self.is_ordinal, diagonal, 0)), self.threshold < 0
        row, column = self.row[kept], self.column[kept]
        matrix[row, column] = matrix[column, row] = values[kept]
        return matrix

    def order(self, variables: Indices) -> Indices:
        """Sort the statistics in a way that depends only on this order of the variables."""
        rank = np.append(0, variables.argsort() + 1)
        row, column = rank[self.row], rank[self.column]
        return np.lexsort((self.threshold, np.minimum(row, column), np.maximum(row, column)))


@dataclass(frozen=True, eq=False)
class Statistics:
    """One group's statistics, with `gamma`, n times their sampling covariance, if it is known."""

    arrangement: Arrangement
    values: Array
    gamma: Array | None
