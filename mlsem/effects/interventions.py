"""What a model expects of a variable when others are set.

A variable is a polynomial in the covariates that are not set and in the disturbances. Its
expectation takes the sample's averages for the first and normal moments for the second, so
products need no simulation, and no pass over the rows for each draw and setting.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mlsem.data.codings import Piece, Pieces
from mlsem.effects.paths import CONSTANT, Routes
from mlsem.effects.structural_model import StructuralModel, in_order
from mlsem.errors import SemError
from mlsem.linalg import Array, covariance_root
from mlsem.spec.expansion import reachable

# A monomial is a sorted product of covariates' pieces and of variables' disturbances, by name.
Monomial = tuple[tuple[Piece, ...], tuple[str, ...]]
Polynomial = dict[Monomial, Array]  # coefficients as [draw, setting, row], each axis perhaps 1
_NUMBER: Monomial = ((), ())
_ONE = np.ones((1, 1, 1))
_NODES = 24
_INTEGRATED = ""  # stands for the disturbances that a spline was integrated over


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for (pieces, shocks), left in first.items():
        for (more, further), right in second.items():
            key = in_order(pieces + more), tuple(sorted(shocks + further))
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


class Intervention:
    """Values for some variables, one for each setting, with the paths into those cut.

    The variables `held` are instead as they would be under the intervention `other`.
    """

    def __init__(
        self,
        structural: StructuralModel,
        settings: Mapping[str, Array],
        held: Sequence[str] = (),
        other: "Intervention | None" = None,
    ) -> None:
        self.structural, self.held, self.other = structural, held, other
        self.settings = Pieces({name: x[None, :, None] for name, x in settings.items()})
        self.cut = {*settings, *held, *structural.sampled, *structural.design.columns}
        self._routes: dict[str, Routes] = {}

    def routes(self, name: str) -> Routes:
        """Return the routes into a variable."""
        if name not in self._routes:
            self._routes[name] = Routes(self.structural.edges, [name], self.cut)
        return self._routes[name]

    def ancestors(self, name: str) -> set[str]:
        """Return all that a variable depends on."""
        structural = self.structural
        steps: dict[str, Iterable[str]] = {
            x: origins for x, origins in structural.edges.items() if x not in self.cut
        }
        steps |= {x: [y.variable for y in xs] for x, xs in structural.design.columns.items()}
        return reachable([name], steps)


class World:
    """An intervention, in a batch of draws of one group's parameters."""

    def __init__(self, intervention: Intervention, values: Array) -> None:
        self.intervention, self.values = intervention, values
        self.structural = intervention.structural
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
                average = self.structural.average(coefficients, pieces)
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
            if (row := self.structural.covariances.get((first, second))) is not None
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
        first, *others = self.structural.design.columns.get(name, (Piece(name, name),))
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
        if name in self.structural.sampled:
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
            slopes[shocks] = slopes.get(shocks, 0) + coefficients * self.structural.by_row(pieces)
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
        shares = self.structural.shares
        self._rows = rng.choice(len(shares), self._shape, p=shares)
        self._disturbances: dict[str, Array] = {}

    def simulate(self, name: str) -> Array:
        """Draw a variable's value, as `[draw, setting]`."""
        covariances, cut = self.structural.covariances, self.intervention.cut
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
        return {_NUMBER: self.structural.by_row([piece])[self._rows]}

    def spline(self, piece: Piece) -> Polynomial:
        """Evaluate a basis function at the values that were drawn."""
        assert piece.spline is not None
        values = np.clip(self.variable(piece.variable)[_NUMBER], *piece.spline[2:])
        return {_NUMBER: piece.spline.basis(values)[piece.place]}
