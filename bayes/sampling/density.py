"""The PyMC model's compiled log density, on the unconstrained scale `u`, and its mode."""

# PyTensor is only partly typed.
# mypy: disable-error-code="arg-type, attr-defined, no-untyped-call"

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from scipy import optimize

from bayes.problem import Problem
from bayes.sampling.graph import build_model
from mlsem.engine import Array

# The likelihood is Python, which PyTensor's virtual machine calls at less cost than Numba does.
_COMPILED, _INTERPRETED = Mode("cvm", "fast_run"), Mode("py", None)
_PASSES, _STEP = 4, 1e-3


class Density:
    """The log posterior of a problem, up to the marginal likelihood."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model = problem, build_model(problem)
        spans, values = problem.sites.variables.values(), self.model.value_vars
        point = {v.name: np.zeros(s.stop - s.start) for v, s in zip(values, spans, strict=True)}
        self._function = self.model.logp_dlogp_function(
            ravel_inputs=True, initial_point=point, mode=_COMPILED
        )
        self._function.set_extra_values({})
        self._lock = threading.Lock()  # a compiled function has one set of buffers
        self.constrained, self.unconstrained = map(self._conversion, ("backward", "forward"))

    def __call__(self, u: Array) -> tuple[Any, Array]:
        """Return the value and the gradient."""
        with self._lock:
            return self._function(u)

    def _conversion(self, way: str) -> Any:
        """Return the function that applies PyMC's transforms to each row of a matrix."""
        rows, parts = pt.dmatrix(), []
        for name, span in self.problem.sites.variables.items():
            variable, part = self.model[name], rows[:, span]
            transform = self.model.rvs_to_transforms[variable]
            parts.append(
                getattr(transform, way)(part, *variable.owner.inputs) if transform else part
            )
        return pytensor.function([rows], pt.concatenate(parts, 1), mode=_INTERPRETED)


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates `z` in which a density is nearly a standard normal: `u = centre + root @ z`."""

    centre: Array
    root: Array

    @classmethod
    def of_draws(cls, draws: Array) -> "Frame":
        """Match the mean and covariance of these rows."""
        sd = draws.std(0)
        correlations = np.atleast_2d(np.corrcoef(draws.T)) + 1e-12 * np.eye(len(sd))
        return cls(draws.mean(0), sd[:, None] * np.linalg.cholesky(correlations))

    def place(self, z: Array) -> Array:
        """Return `u` for each `z`."""
        return self.centre + z @ self.root.T

    def locate(self, u: Array) -> Array:
        """Return `z` for each `u`."""
        return np.asarray(np.linalg.solve(self.root, (u - self.centre).T).T, float)

    def view(self, density: Density) -> Any:
        """Return the density and its gradient as a function of `z`."""
        centre, root = self.centre, self.root

        def at(z: Array) -> tuple[float, Array]:
            value, gradient = density(centre + root @ z)
            return float(value), gradient @ root

        return at


def laplace(density: Density) -> Frame:
    """Return the normal approximation at the highest mode that the problem's starts lead to."""
    problem, sites = density.problem, density.problem.sites
    spread = (sites.quantiles(0.75) - sites.quantiles(0.25)) / 2
    if not problem.prior_only:
        spread = np.minimum(spread, sites.units / np.sqrt(problem.model.n))
    frames = []
    for x in problem.starts:
        room = np.minimum(x - sites.lower, sites.upper - x)
        here, near = density.unconstrained(np.array([x, x + np.minimum(spread, room / 2)]))
        frames.append(_climb(density, Frame(here, np.diag(np.abs(near - here)))))
    return max(frames, key=lambda frame: float(density(frame.centre)[0]))


def _climb(density: Density, frame: Frame) -> Frame:
    """Search in the frame and reshape it by the curvature found, until that changes little."""
    identity = np.eye(len(frame.centre))
    for _ in range(_PASSES):
        at = frame.view(density)

        def cost(z: Array, at: Any = at) -> tuple[float, Array]:
            value, gradient = at(z)
            return (-value, -gradient) if np.isfinite(value + gradient.sum()) else (np.inf, 0 * z)

        def curvature(z: Array) -> Array:
            slope, rows = cost(z)[1], []
            for step in _STEP * identity:  # forward, or backward where a wall is in the way
                sign = 1 if (moved := cost(z + step))[0] < np.inf else -1
                rows.append(sign * ((moved if sign > 0 else cost(z - step))[1] - slope) / _STEP)
            return (np.array(rows) + np.array(rows).T) / 2

        options = {"gtol": 0.05, "maxiter": 50, "initial_trust_radius": np.sqrt(len(identity))}
        found = optimize.minimize(
            cost, 0 * frame.centre, jac=True, hess=curvature, method="trust-exact", options=options
        )
        values, vectors = np.linalg.eigh(found.hess)
        widths = np.maximum(np.abs(values), 1e-4) ** -0.5
        frame = Frame(frame.place(found.x), frame.root @ (vectors * widths) @ vectors.T)
        if widths.max() < 30 and widths.min() > 1 / 30 and found.success:
            break
    return frame
