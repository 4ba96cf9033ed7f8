"""The PyMC model: one vector for each family of priors, and mlsem's likelihood as an `Op`.

The priors' arguments enter as shared variables, and the scales' as vectors. The compiled code then
depends on little but the families that a model uses, and a new model finds it in the cache.
"""

# PyTensor is only partly typed.
# mypy: disable-error-code="attr-defined, index, no-untyped-call, override"

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from bayes.model.problem import Problem
from bayes.priors.families import FAMILIES
from bayes.priors.signs import forward_signs
from bayes.sampling.compat import Differentiable
from bayes.sampling.scales import choose_scales

_STEP = 1e-4


class _OfSites(Differentiable):
    """A function of the sites that `Problem` computes."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class LogLikelihood(_OfSites):
    """The log-likelihood and its gradient, from one pass."""

    def make_node(self, x: Any) -> Any:
        """Declare the types."""
        return Apply(self, [pt.as_tensor(x)], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Compute."""
        with np.errstate(all="ignore"):
            value, outputs[1][0] = self.problem.log_likelihood(inputs[0])
        outputs[0][0] = np.asarray(value)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        """Differentiate."""
        return [cotangents[0] * outputs[1]]


class Parameters(_OfSites):
    """The free parameters as they are reported."""

    def make_node(self, x: Any) -> Any:
        """Declare the types."""
        return Apply(self, [pt.as_tensor(x)], [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        """Compute."""
        with np.errstate(all="ignore"):
            outputs[0][0] = self.problem.reported(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        """Differentiate."""
        return [_PulledBack(self.problem)(inputs[0], cotangents[0])]


class _PulledBack(_OfSites):
    def make_node(self, x: Any, gradient: Any) -> Any:
        return Apply(self, [pt.as_tensor(x), pt.as_tensor(gradient)], [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        with np.errstate(all="ignore"):
            problem, (free, pull) = self.problem, self.problem.transform.at(inputs[0])
            signs = forward_signs(problem.reflections, free)
            # Central differences, in one batch. Only a user's extension of the model calls this.
            steps = _STEP * (np.abs(free) + _STEP * problem.scales.units[problem.table.first_rows])
            up, down = (
                problem.form.to_original(free * signs + np.diag(x)) for x in (steps, -steps)
            )
            outputs[0][0] = pull(signs * ((up - down) @ inputs[1]) / (2 * steps))


def _add_prior(problem: Problem, name: str, scale: Any) -> Any:
    sites, span = problem.sites, problem.sites.variables[name]
    prior = sites.each[span.start].prior
    family = FAMILIES[prior.family]
    columns = (pytensor.shared(column.copy()) for column in sites.arguments(span).T)
    arguments = dict(zip(family.arguments, columns, strict=True))
    options = {"dims": f"{name}_of", "initval": problem.starts[-1][span]}
    if scale is not None:
        options["default_transform"] = scale
    if name == prior.family:
        return getattr(pm, family.pymc)(name, **arguments, **options)
    lower, upper = (
        pytensor.shared(ends[span].copy()) if np.isfinite(ends[span.start]) else None
        for ends in (sites.lower, sites.upper)
    )
    return pm.Truncated(name, getattr(pm, family.pymc).dist(**arguments), lower, upper, **options)


def build_model(problem: Problem) -> Any:
    """Return the `pm.Model`, with a deterministic variable for each class of parameters."""
    sites, variables, scales = problem.sites, problem.variables(), choose_scales(problem)
    standard, original = (np.array(x.table.free_names()) for x in (problem.model, problem.original))
    labels = {name: standard[sites.parameters[span]] for name, span in sites.variables.items()}
    labels |= {name: original[places] for name, places in variables.items()}
    coords = {f"{name}_of": each.tolist() for name, each in labels.items()}
    with pm.Model(coords=coords, check_bounds=False, model=None) as model:
        x = pt.concatenate(
            [_add_prior(problem, name, scales.get(name)) for name in sites.variables]
        )
        pm.Potential("likelihood", LogLikelihood(problem)(x)[0])
        free = Parameters(problem)(x)
        for name, places in variables.items():
            pm.Deterministic(name, free[places], dims=f"{name}_of")
    return model
