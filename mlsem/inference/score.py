"""Score tests: what freeing a fixed parameter or releasing an equality would gain.

Each is a direction `d` that the model forbids. With `g` the gradient, `I` the expected
information and `V` its inverse in the model, the statistic is `(g'd)² / d'(I - I V I)d`.
"""

from collections.abc import Sequence

import numpy as np

from mlsem.estimation.solution import Solution
from mlsem.estimation.terms import TermPoint
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.fitted import Fitted
from mlsem.inference.influence import assembled
from mlsem.inference.restrictions import Release
from mlsem.inference.uncertainty import score_products
from mlsem.inference.wald import quadratic_test
from mlsem.linalg import Array, Indices, chunks, submatrix
from mlsem.structure.layout import Cells

_UNIDENTIFIED = 1e-9  # the share of a direction's information that is its own


def _widened(solution: Solution, group: int, cells: Cells) -> TermPoint:
    """Return a group's term, differentiated in its free cells and then in these."""
    block = solution.objective.blocks[group]
    return solution.point.terms[group].reselected(block.select(block.cells + cells))


def one_at_a_time(solution: Solution, group: int, cells: Cells) -> tuple[Array, Array]:
    """Return the statistic and expected change for freeing each cell; NaN if not identified."""
    block, term = solution.objective.blocks[group], _widened(solution, group, cells)
    inside, bread = len(block.cells), submatrix(solution.inverse.matrix, block.parameters)
    own, slope = np.empty((2, len(cells)))
    for run in chunks(len(cells), 4 * inside):
        outside = slice(inside + run.start, inside + run.stop)
        cross, whole, slope[run] = term.border(slice(inside), outside, solution.model.given)
        cross = block.merge(cross)
        left = whole - np.einsum("ij,ij->i", cross @ bread, cross)
        own[run] = np.where(left > _UNIDENTIFIED * whole, left, np.nan)
    return slope**2 / own, -slope / own


class ScoreTests:
    """The scores of some releases, and their covariances.

    With robust standard errors the tests are the generalised ones of Boos (1992).
    """

    def __init__(self, fitted: Fitted, releases: Sequence[Release]) -> None:
        solution, model, size = fitted.solution, fitted.model, fitted.table.n_free
        # Coordinates: θ, then one for each release. `places` sends a group's cells to them.
        directions, terms, places = np.eye(size + len(releases), len(releases), -size), [], []
        for k, release in enumerate(releases):
            directions[:size, k] = 0 if release.direction is None else release.direction
        for g, block in enumerate(solution.objective.blocks):
            freed = {k: r.cell for k, r in enumerate(releases) if r.cell and r.group == g}
            terms.append(_widened(solution, g, model.layout.locate(freed.values())))
            places.append(np.concatenate([block.index, size + np.array(list(freed), np.intp)]))

        information = assembled([term.information() for term in terms], places, len(directions))
        whole = ((information @ directions) * directions).sum(0)
        directions[:size] -= solution.inverse.matrix @ (information[:size] @ directions)
        self._cov = directions.T @ information @ directions
        self._testable = self._cov.diagonal() > _UNIDENTIFIED * whole
        estimator = model.settings.estimator
        if estimator.se.startswith("robust") or estimator.test != "standard":
            on_moments = (
                estimator.se != "robust.huber.white" and estimator.information == "expected"
            )
            meat = score_products(model, terms, places, len(directions), on_moments)
            self._cov = directions.T @ meat @ directions
        pairs = zip(terms, places, strict=True)
        self._scores = np.sum([term.gradient() @ directions[at] for term, at in pairs], axis=0)

    def of(self, releases: Indices) -> ChiSquare:
        """Test these releases together. One that would not be identified counts for nothing."""
        which = releases[self._testable[releases]]
        return quadratic_test(self._scores[which], submatrix(self._cov, which))
