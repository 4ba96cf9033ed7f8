"""Each case's influence on the estimating equations, summed as the sampling design requires."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mlsem.data.sample import Cases, Group
from mlsem.errors import SemError
from mlsem.estimation.model import Model
from mlsem.estimation.terms import TermPoint
from mlsem.linalg import Array, augmented, chunks, submatrix
from mlsem.structure.directions import Directions, free_moments

Influence = Callable[[slice], Array]  # of a run of a group's rows, one row each


def cases_of(group: Group, purpose: str = "A robust estimator") -> Cases:
    """Return a group's rows, which summary statistics do not have."""
    if group.cases is None:
        raise SemError(
            f"{purpose} needs the raw data in memory, not sample_cov or a Dask DataFrame."
        )
    return group.cases


def by_sampling_unit(group: Group, influence: Influence, width: int) -> Iterator[Array]:
    """Yield runs of independent rows: weighted cases, or the totals of clusters."""
    cases = cases_of(group)
    runs = (
        (
            rows,
            influence(rows)
            if cases.weights is None
            else influence(rows) * cases.weights[rows, None],
        )
        for rows in chunks(group.n, 8 * width, least=256)  # short runs stay in the cache
    )
    if cases.clusters is None:
        yield from (values for _, values in runs)
        return
    from scipy.sparse import csc_array

    count = int(cases.clusters.max()) + 1
    membership = csc_array((np.ones(group.n), (cases.clusters, np.arange(group.n))))
    totals = np.zeros((count, width))
    for rows, values in runs:
        totals += membership[:, rows] @ values
    yield totals * (count / (count - 1)) ** 0.5


def sum_of_products(group: Group, influence: Influence, width: int) -> Array:
    """Return the sandwich's meat for one group."""
    total = np.zeros((width, width))
    for values in by_sampling_unit(group, influence, width):
        total += values.T @ values
    return total


def likelihood_scores(group: Group, term: TermPoint, directions: Directions) -> Influence:
    """Use the derivatives of each case's log-likelihood, as Huber and White do."""
    values = cases_of(group).values
    return lambda rows: term.discrepancy.scores(directions, values[rows])


def moment_scores(model: Model, group: Group, term: TermPoint, directions: Directions) -> Influence:
    """Use each case's pull on the sample moments, as Satorra and Bentler do.

    What the covariates alone explain of it is left out when they are taken as given.
    """
    pull = directions.transformed(term.discrepancy.precision * 0.5**0.5)
    if model.settings.ranks:
        changes, pull = group.rank_influence, replace(pull, basis=pull.basis[1:])
        return lambda rows: np.concatenate(
            [
                pull.traces(pull.project(changes[rows][run]))
                for run in chunks(rows.stop - rows.start, pull.basis.shape[1] ** 2)
            ]
        )
    # Rows are centred on the sample's means, and the weights on the model's.
    pull = replace(pull, basis=np.vstack([term.implied.moments[0] @ pull.basis, pull.basis[1:]]))
    values, given, moments = cases_of(group).values, np.append(0, model.given), augmented(group.cov)
    slopes = np.linalg.solve(submatrix(moments, given), moments[given])
    mean = pull.traces(pull.project(moments - moments[:, given] @ slopes))

    def influence(rows: slice) -> Array:
        z = np.column_stack([np.ones(rows.stop - rows.start), values[rows]])
        scores = pull.quadratic_forms(z)
        scores -= pull.quadratic_forms(z[:, given] @ slopes if len(given) > 1 else slopes)
        scores -= mean
        return scores

    return influence


def saturated_directions(model: Model, moments: Array) -> Directions:
    """Span every moment that the model explains, orthogonally for complete data at `moments`.

    The basis is the Cholesky factor of `moments`, with the constant and covariates first.
    """
    given = np.append(0, model.given)
    order = np.array(list(dict.fromkeys([*given.tolist(), *range(len(moments))])))
    basis = np.empty(moments.shape)
    basis[order] = np.linalg.cholesky(submatrix(moments, order))
    rows, columns = np.tri(len(moments), dtype=bool).nonzero()
    wanted = (rows >= len(given)) & (columns >= (not model.settings.meanstructure))
    return free_moments(basis, rows[wanted], columns[wanted])
