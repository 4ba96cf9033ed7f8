"""Score tests: what freeing a fixed parameter or releasing an equality would gain.

Each is a direction `d` that the model forbids. With `g` the gradient, `I` the expected
information and `V` its inverse in the model, the statistic is `(g'd)² / d'(I - I V I)d`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlsem.errors import SemError, suggestion
from mlsem.estimation.restrictions import Restrictions
from mlsem.estimation.solution import Solution
from mlsem.estimation.terms import TermPoint
from mlsem.inference.chi_square import ChiSquare
from mlsem.inference.fitted import Fitted
from mlsem.inference.uncertainty import meats
from mlsem.inference.wald import quadratic_test
from mlsem.linalg import Array, Indices, chunks, submatrix
from mlsem.structure.layout import Cells
from mlsem.syntax.parser import parse
from mlsem.syntax.source import Source
from mlsem.syntax.statements import Relation, parameter_key

_UNIDENTIFIED = 1e-9  # the share of a direction's information that is its own


def require_optimum(fitted: Fitted, what: str) -> None:
    """Refuse to work from estimates that are not an optimum."""
    if not fitted.solution.converged:
        raise SemError(f"The estimation did not converge, so there are no {what}. See its warning.")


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


@dataclass(frozen=True)
class Release:
    """One restriction to lift: a `cell` of a `group` to free, or a `direction` of θ to allow."""

    name: str
    group: int = 0
    cell: tuple[str, str, str] | None = None
    direction: Array | None = None
    label: str = ""


def equalities(fitted: Fitted) -> list[Release]:
    """List the model's equalities: each row tied to an earlier one, then each `==`."""
    table, solution, releases = fitted.table, fitted.solution, []
    for position in table.free_rows:
        first, row = table.first_rows[table.index[position]], table.rows[position]
        if first != position:
            name = f"{table.row_name(first)} == {table.row_name(position)}"
            releases.append(Release(name, row.group, (row.lhs, row.op, row.rhs), label=row.label))
    restrictions = Restrictions(fitted.model)
    binding = solution.binding | restrictions.is_equality
    names = [*table.constraints.linear_names, *np.array(restrictions.names(), object)[binding]]
    slopes = np.concatenate(
        [table.constraints.coefficients, restrictions.at(solution.free)[1][binding]]
    )
    scaled = slopes * solution.inverse.sd
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
    directions = np.linalg.pinv(np.nan_to_num(scaled)).T * solution.inverse.sd
    return releases + [
        Release(name, direction=d) for name, d in zip(names, directions, strict=True)
    ]


def named_releases(fitted: Fitted, release: Sequence[str], add: str) -> list[Release]:
    """Find equalities by their names or labels, and fixed parameters by their syntax."""
    table, known, releases = fitted.table, equalities(fitted), []
    for text in release:
        squeezed = "".join(str(text).split())
        found = [r for r in known if squeezed in ("".join(r.name.split()), r.label)]
        if not found:
            hint = suggestion(str(text), [name for r in known for name in (r.name, r.label)])
            raise SemError(f"The model has no equality '{text}'.{hint}")
        releases += found
    source, free = (
        Source.cleaned(add),
        {(row.group, row.key) for row in table.rows if row.free},
    )
    for statement in parse(source):
        if not isinstance(statement, Relation) or statement.op not in ("=~", "~", "~~", "~1"):
            raise source.error(
                statement.position, "Only parameters can be added, such as 'a ~~ b'."
            )
        lhs, op, rhs = cell = statement[:3]
        for name in (lhs,) if op == "~1" else (lhs, rhs):
            if name not in (names := fitted.model.layout.position):
                message = f"'{name}' is not in the model.{suggestion(name, names)}"
                raise source.error(statement.position, message)
        groups = [g for g in range(len(table.groups)) if (g, parameter_key(*cell)) not in free]
        if op == "~1" and not fitted.model.settings.meanstructure:
            raise source.error(
                statement.position, "The model has no means: set meanstructure=True."
            )
        if not groups:
            raise source.error(statement.position, "This parameter is already free.")
        for g in groups:
            where = "" if table.groups[g] is None else f" [{table.groups[g]}]"
            releases.append(Release(f"{lhs} {op} {rhs}".strip() + where, g, cell))
    return releases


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

        def assembled(parts: Sequence[Array]) -> Array:
            matrix = np.zeros((len(directions),) * 2)
            for where, part in zip(places, parts, strict=True):
                np.add.at(matrix, (where[:, None], where), part)
            return matrix

        information = assembled([term.information() for term in terms])
        whole = ((information @ directions) * directions).sum(0)
        directions[:size] -= solution.inverse.matrix @ (information[:size] @ directions)
        self._cov = directions.T @ information @ directions
        self._testable = self._cov.diagonal() > _UNIDENTIFIED * whole
        estimator = model.settings.estimator
        if estimator.se.startswith("robust") or estimator.test != "standard":
            on_moments = (
                estimator.se != "robust.huber.white" and estimator.information == "expected"
            )
            self._cov = directions.T @ assembled(meats(model, terms, on_moments)) @ directions
        pairs = zip(terms, places, strict=True)
        self._scores = np.sum([term.gradient() @ directions[at] for term, at in pairs], axis=0)

    def of(self, releases: Indices) -> ChiSquare:
        """Test these releases together. One that would not be identified counts for nothing."""
        which = releases[self._testable[releases]]
        return quadratic_test(self._scores[which], submatrix(self._cov, which))
