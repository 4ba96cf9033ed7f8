"""Where PyMC 5 (with PyTensor 2 and ArviZ 0) and PyMC 6 (PyTensor 3, ArviZ 1) differ."""

# Each branch is right for only one version.
# mypy: disable-error-code="arg-type, attr-defined"

from collections.abc import Mapping
from typing import Any

import arviz
import xarray as xr
from pytensor.graph.op import Op


class Differentiable(Op):
    """An `Op` whose `pullback`, as PyTensor 3 calls it, also serves PyTensor 2."""

    if not hasattr(Op, "pullback"):

        def L_op(self, inputs: Any, outputs: Any, output_grads: Any) -> Any:  # noqa: N802
            """Return the gradients in the inputs."""
            return self.pullback(inputs, outputs, output_grads)


def inference_data(groups: Mapping[str, xr.Dataset]) -> Any:
    """Join datasets in the container that the installed ArviZ works with."""
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))
