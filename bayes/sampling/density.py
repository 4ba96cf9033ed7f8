"""The PyMC model's compiled log density, on the unconstrained scale `u`."""

# PyTensor is only partly typed.
# mypy: disable-error-code="arg-type, attr-defined, no-untyped-call"

import threading
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.link.vm import VMLinker

from bayes.model.problem import Problem
from bayes.sampling.graph import build_model
from mlsem.engine import Array

# The likelihood is Python, which PyTensor's virtual machine calls at less cost than Numba does.
# The excluded rewrite, of sparse products, warns where there is no BLAS to link to.
_COMPILED = Mode(VMLinker(allow_gc=False, use_cloop=True), "fast_run").excluding("local_usmm")
_INTERPRETED = Mode("py", None)


class Density:
    """The log posterior of a problem, up to the marginal likelihood."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model = problem, build_model(problem)
        spans, values = problem.sites.variables.values(), self.model.value_vars
        point = {v.name: np.zeros(s.stop - s.start) for v, s in zip(values, spans, strict=True)}
        with self.model:  # only inside it does PyMC heed `check_bounds`
            self._function = self.model.logp_dlogp_function(
                ravel_inputs=True, initial_point=point, mode=_COMPILED, trust_input=True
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
