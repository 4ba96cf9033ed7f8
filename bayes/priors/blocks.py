"""Blocks: sets of variables whose disturbances covary, directly or through each other."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from mlsem import SemError
from mlsem.engine import Indices, Model, in_group, listing


@dataclass(frozen=True, eq=False)
class CovarianceBlock:
    """A covariance matrix. `rows` are its entries' rows in the table, or -1 for a zero."""

    description: str
    latent: bool
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def below(self) -> Indices:
        """The rows of the covariances."""
        return self.rows[np.tril_indices(len(self), -1)]


def find_blocks(model: Model) -> list[CovarianceBlock]:
    """List the blocks of every group that have anything free in them."""
    table, blocks = model.table, []
    for group, label in enumerate(table.groups):
        span, layout = table.block_of(group).rows, model.layout_of(group)
        numbers = np.where(model.fixed[span] == 0, 0, np.arange(span.start, span.stop) + 1)
        rows = layout.matrices(numbers.astype(float))[1][1:, 1:].astype(np.intp) - 1
        count, components = connected_components(rows >= 0, directed=False)
        for members in ((components == i).nonzero()[0] for i in range(count)):
            own = rows[np.ix_(members, members)]
            names = listing(layout.names[1 + i] for i in members) + in_group(label)
            variances = np.where(own.diagonal() < 0, 0, model.fixed[own.diagonal()])
            if (variances < 0).any() or (len(own) > 1 and (variances == 0).any()):
                raise SemError(
                    f"The covariance matrix of {names} cannot be positive definite, as a posterior "
                    "needs: a variance is fixed below zero, or at zero beside a covariance. Free "
                    "that variance, or fix its covariances to zero."
                )
            if (table.index[own[own >= 0]] >= 0).any():
                blocks.append(CovarianceBlock(names, bool(members.min() >= layout.n_observed), own))
    return blocks
