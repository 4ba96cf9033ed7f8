"""What a model expects of a variable when others are set.

A variable is a polynomial in the covariates that are not set and in the disturbances. Its
expectation takes the sample's averages for the first and normal moments for the second, so
products need no simulation, and no pass over the rows for each draw and setting.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mlsem.analysis.routes import CONSTANT, Edges, Routes, design_of, path_rows
from mlsem.data.codings import Piece, Pieces
from mlsem.errors import SemError, listing
from mlsem.estimation.model import Model
from mlsem.linalg import Array, correlation, diagonal
from mlsem.spec.expansion import reachable

# A monomial is a sorted product of covariates' pieces and of variables' disturbances, by name.
Monomial = tuple[tuple[Piece, ...], tuple[str, ...]]
Polynomial = dict[Monomial, Array]  # coefficients as [draw, setting, row], each axis perhaps 1
_NUMBER: Monomial = ((), ())
_ONE = np.ones((1, 1, 1))
_NODES = 24
_INTEGRATED = ""  # stands for the disturbances that a spline was integrated over


def covariance_root(cov: Array) -> Array:
    """Return `R` with `R R' = cov`, for matrices that may be singular and in any units."""
    roots, vectors = np.linalg.eigh(np.nan_to_num(correlation(cov), posinf=0, neginf=0))
    return (
        np.sqrt(diagonal(cov).clip(0))[..., None] * vectors * np.sqrt(roots.clip(0))[..., None, :]
    )


def _by_name(piece: Piece) -> str:
    return piece.name


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for (pieces, shocks), left in first.items():
        for (more, further), right in second.items():
            key = tuple(sorted(pieces + more, key=_by_name)), tuple(sorted(shocks + further))
            result[key] = result[key] + left * right if key in result else left * right
    return result


def _sum(parts: Iterable[Array]) -> Array:
    return sum(sorted(parts, key=np.size), 0 * _ONE)  # the small ones first


def _weighted(pairs: Sequence[tuple[Array, Array]]) -> Array:
    """Sum coefficients, each times its weight in each draw."""
    grid = [(weight, x[0, :, 0]) for weight, x in pairs if x.size == x.shape[1] > 1]
    parts = [weight[:, None, None] * x for weight, x in pairs if not x.size == x.shape[1] > 1]
    if grid:  # one matrix product in place of a pass over draws and settings for each
        weights, columns = map(np.array, zip(*grid, strict=True))
        parts.append((weights.T @ columns)[..., None])
    return _sum(parts)


class Population:
    """One group's paths and covariates."""

    def __init__(self, model: Model, group: int) -> None:
        self.model, self.design = model, design_of(model)
        self.group, self.span = model.sample.groups[group], model.table.span(group)
        self._sources = self.design.rows[group] if self.design.rows else {}
        roles, self.edges = model.table.spec.roles, Edges()
        # These keep the sample's distribution; the rest follow the model.
        self.sampled = {*roles.covariates} | {
            piece.variable
            for piece in self.design.pieces
            if piece.variable not in roles.observed
            or (piece.spline and piece.variable not in roles.endogenous)
        }
        for target, origin, row in path_rows(model):
            self.edges.setdefault(target, {})[origin] = [(row, 1.0)]
        self.covariances = {
            (row.lhs, row.rhs)[::order]: i
            for i, row in enumerate(model.table.rows[self.span])
            if row.op == "~~" and row.lhs not in self.sampled
            for order in (1, -1)
        }
        self._means = {
            tuple(sorted(self.design.columns.get(name, (Piece(name, name),)), key=_by_name)): mean
            for name, mean in zip(model.sample.names, self.group.mean, strict=True)
        }

    @cached_property
    def rows(self) -> Pieces:
        """The values of the variables in the rows used."""
        if self.group.cases is None:
            raise SemError(
                "This needs the covariates' rows, which the fit lacks. Set every covariate."
            )
        values = (self.group.cases.values + self.group.mean).T
        return Pieces(dict(zip(self.model.sample.names, values, strict=True)) | {**self._sources})

    @cached_property
    def shares(self) -> Array:
        """Each row's share in an average."""
        cases, n = self.group.cases, self.group.n
        return (np.ones(n) if cases is None or cases.weights is None else cases.weights) / n

    def merge_rows(self, names: Iterable[str]) -> None:
        """Keep one of each set of rows that agree in these variables."""
        values = self.rows.values
        table = np.column_stack([np.zeros(self.group.n), *(values[name] for name in names)])
        _, firsts, places = np.unique(table, axis=0, return_index=True, return_inverse=True)
        self.shares = np.bincount(places.ravel(), self.shares).astype(float)
        self.rows = Pieces({name: column[firsts] for name, column in values.items()})

    def by_row(self, pieces: Sequence[Piece]) -> Any:
        """Multiply pieces in each row."""
        product = self.rows.product(pieces) if pieces else 1.0
        if np.isnan(product).any():
            names = listing(dict.fromkeys(piece.variable for piece in pieces))
            raise SemError(f"This needs {names} in every row, but some are missing. Set {names}.")
        return product

    def average(self, coefficients: Array, pieces: tuple[Piece, ...]) -> Array:
        """Average a coefficient times a product of pieces over the rows."""
        if coefficients.shape[2] == 1 and (not pieces or pieces in self._means):
            return coefficients * self._means[pieces] if pieces else coefficients
        shares = self.by_row(pieces) * self.shares
        shares = shares.sum(keepdims=True) if coefficients.shape[2] == 1 else shares
        return coefficients @ shares[:, None]


class Intervention:
    """Values for some variables, one for each setting, with the paths into those cut.

    The variables `held` are instead as they would be under the intervention `other`.
    """

    def __init__(
        self,
        population: Population,
        settings: Mapping[str, Array],
        held: Sequence[str] = (),
        other: "Intervention | None" = None,
    ) -> None:
        self.population, self.held, self.other = population, held, other
        self.settings = Pieces({name: x[None, :, None] for name, x in settings.items()})
        self.cut = {*settings, *held, *population.sampled, *population.design.columns}
        self._routes: dict[str, Routes] = {}

    def routes(self, name: str) -> Routes:
        """Return the routes into a variable."""
        if name not in self._routes:
            self._routes[name] = Routes(self.population.edges, [name], self.cut)
        return self._routes[name]

    def ancestors(self, name: str) -> set[str]:
        """Return all that a variable depends on."""
        population = self.population
        steps: dict[str, Iterable[str]] = {
            x: origins for x, origins in population.edges.items() if x not in self.cut
        }
        steps |= {x: [y.variable for y in xs] for x, xs in population.design.columns.items()}
        return reachable([name], steps)


class World:
    """An intervention, in a batch of draws of one group's parameters."""

    def __init__(self, intervention: Intervention, values: Array) -> None:
        self.intervention, self.values = intervention, values
        self.population = intervention.population
        self._variables: dict[str, Polynomial] = {}
        self._splines: dict[Any, list[Array]] = {}

    def expected(self, name: str) -> Array:
        """Return a variable's expectation, as `[draw, setting]`."""
        parts = []
        for (pieces, shocks), coefficients in self.variable(name).items():
            if _INTEGRATED in shocks:
                self._check_linear(len(shocks) == 1)
                shocks = ()
            if len(shocks) % 2 == 0:
                average = self.population.average(coefficients, pieces)
                parts.append(average * self._moment(shocks) if shocks else average)
        return _sum(parts)[..., 0]

    def _moment(self, shocks: tuple[str, ...]) -> Any:
        """Return the expected product of normal disturbances, by Isserlis's theorem."""
        if not shocks:
            return _ONE
        first, *rest = shocks
        return _sum(
            self.values[:, row, None, None] * self._moment((*rest[:i], *rest[i + 1 :]))
            for i, second in enumerate(rest)
            if (row := self.population.covariances.get((first, second))) is not None
        )

    def variable(self, name: str) -> Polynomial:
        """Solve for a variable that follows the model."""
        if name not in self._variables:
            pairs: dict[Monomial, list[tuple[Array, Array]]] = {}
            totals = self.intervention.routes(name).totals(self.values)
            for origin in sorted(totals):
                for key, coefficients in self._input(origin).items():
                    pairs.setdefault(key, []).append((totals[origin][0], coefficients))
            self._variables[name] = {key: _weighted(each) for key, each in pairs.items()}
        return self._variables[name]

    def _input(self, name: str) -> Polynomial:
        if name == CONSTANT:
            return {_NUMBER: _ONE}
        if name not in self.intervention.cut:
            return self.disturbance(name)
        first, *others = self.population.design.columns.get(name, (Piece(name, name),))
        result = self._piece(first)
        for piece in others:
            result = _times(result, self._piece(piece))
        return result

    def _piece(self, piece: Piece) -> Polynomial:
        intervention, name = self.intervention, piece.variable
        if name in intervention.settings.values:
            return {_NUMBER: intervention.settings[piece]}
        if name in intervention.held:
            return self._other._piece(piece)
        if name in self.population.sampled:
            return self.covariate(piece)
        return self.spline(piece) if piece.spline else self.variable(name)

    @cached_property
    def _other(self) -> "World":
        assert self.intervention.other is not None
        return World(self.intervention.other, self.values)

    def disturbance(self, name: str) -> Polynomial:
        """Return a variable's disturbance."""
        return {((), (name,)): _ONE}

    def covariate(self, piece: Piece) -> Polynomial:
        """Return a piece of a covariate that is not set."""
        return {((piece,), ()): _ONE}

    def spline(self, piece: Piece) -> Polynomial:
        """Integrate a basis function of a normal outcome, by Gauss-Hermite quadrature."""
        assert piece.spline is not None
        if (key := (piece.variable, piece.spline)) not in self._splines:
            bases = (
                weight * np.array(piece.spline.basis(np.clip(values, *piece.spline[2:])))
                for weight, values in self._nodes(self.variable(piece.variable))
            )
            self._splines[key] = list(sum(bases, 0 * _ONE))
        return {((), (_INTEGRATED,)): self._splines[key][piece.place]}

    def _nodes(self, variable: Polynomial) -> Iterator[tuple[float, Array]]:
        slopes: dict[tuple[str, ...], Array] = {}
        for (pieces, shocks), coefficients in variable.items():
            self._check_linear(len(shocks) < 2 and _INTEGRATED not in shocks)
            slopes[shocks] = slopes.get(shocks, 0) + coefficients * self.population.by_row(pieces)
        mean = slopes.pop((), 0 * _ONE)
        sd = np.sqrt(
            _sum(slopes[a] * slopes[b] * self._moment(a + b) for a in slopes for b in slopes)
        )
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        return zip(weights / weights.sum(), (mean + node * sd for node in nodes), strict=True)

    @staticmethod
    def _check_linear(is_linear: bool) -> None:
        if not is_linear:
            raise SemError(
                "A spline of an outcome is combined here with another term of an outcome, which "
                "cannot be averaged over. Set the spline's variable too."
            )


class Individuals(World):
    """A world with one new case for each draw and setting: a sampled row, and its disturbances."""

    def __init__(
        self, intervention: Intervention, values: Array, count: int, rng: np.random.Generator
    ) -> None:
        super().__init__(intervention, values)
        self._rng, self._shape = rng, (len(values), count, 1)
        shares = self.population.shares
        self._rows = rng.choice(len(shares), self._shape, p=shares)
        self._disturbances: dict[str, Array] = {}

    def simulate(self, name: str) -> Array:
        """Draw a variable's value, as `[draw, setting]`."""
        covariances, cut = self.population.covariances, self.intervention.cut
        names = sorted(self.intervention.ancestors(name) - cut - {CONSTANT})
        rows = np.array([[covariances.get((a, b), -1) for a in names] for b in names])
        cov = np.where(rows < 0, 0, self.values[:, rows])
        normal = self._rng.standard_normal((len(cov), len(names), self._shape[1]))
        drawn = covariance_root(cov) @ normal
        self._disturbances = dict(zip(names, drawn.swapaxes(0, 1)[..., None], strict=True))
        return self.expected(name)

    def disturbance(self, name: str) -> Polynomial:
        """Return the disturbances that were drawn."""
        return {_NUMBER: self._disturbances[name]}

    def covariate(self, piece: Piece) -> Polynomial:
        """Return the values in the rows that were drawn."""
        return {_NUMBER: self.population.by_row([piece])[self._rows]}

    def spline(self, piece: Piece) -> Polynomial:
        """Evaluate a basis function at the values that were drawn."""
        assert piece.spline is not None
        values = np.clip(self.variable(piece.variable)[_NUMBER], *piece.spline[2:])
        return {_NUMBER: piece.spline.basis(values)[piece.place]}
