"""The unconstrained scales that NUTS moves on, chosen to make a posterior nearly normal.

Implied covariances are products of slopes and variances, plus residual variances. Logarithms
straighten the ridges of the products, but bend those of the sums, and put zero out of reach. So
each scale is logarithmic only where its value is large beside its standard error.

A scale changes how fast the chains mix, and never the posterior: PyMC adds its Jacobian.
"""

# PyTensor is only partly typed.
# mypy: disable-error-code="attr-defined, no-untyped-call"

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayes.problem import Problem
from mlsem.engine import Array, Mask, Objective, diagonal, invert

_SLOPE_KNEE, _VARIANCE_KNEE = 3.0, 2.8  # in standard errors
_NEVER = 1e4  # a knee, in units, that no draw comes near


class Sinh(Transform):
    """`x = knee · sinh(u / (1 + knee))`: linear within `knee` of zero, logarithmic beyond."""

    name, ndim_supp = "sinh", 0

    def __init__(self, knee: Array) -> None:
        # The divisor keeps a step of 1 modest, as PyMC's own starting values expect.
        self.knee, self.rate = knee, 1 / (1 + knee)

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Map to the sampler's scale."""
        return pt.arcsinh(value / self.knee) / self.rate

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Map from the sampler's scale."""
        return pt.sinh(value * self.rate) * self.knee

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return the log of the slope of `backward`."""
        return pt.log(self.knee * self.rate * pt.cosh(value * self.rate))


class ShiftedLog(Transform):
    """A positive `x` whose power `v` has `log(1 + v / shift) = knee · w`.

    The likelihood of a variance is about normal in `log(shift + v)`, where `shift` is the noise
    that `v` is seen against. `w = (exp(q²) - 1)^(-1/2)`, with `u = 2/q - q/2`, tends to `u/2` for
    large `u`. It falls to zero with a normal tail, where a softplus has a long, exponential one.
    """

    name, ndim_supp = "shiftedlog", 0

    def __init__(self, shift: Array, knee: Array, power: Array) -> None:
        self.shift, self.knee, self.power = shift, knee, power

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Map to the sampler's scale."""
        w = pt.log1p(value**self.power / self.shift) / self.knee
        q = pt.sqrt(pt.log1p(w**-2))
        return 2 / q - q / 2

    def _parts(self, u: Any) -> tuple[Any, Any, Any, Any]:
        """Return `q²`, `w`, `v / shift` and `log x`."""
        square = 4 * pt.exp(-2 * pt.arcsinh(u / 2))
        w = 1 / pt.sqrt(pt.expm1(square))
        ratio = pt.expm1(w * self.knee)
        return square, w, ratio, pt.log(ratio * self.shift) / self.power

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Map from the sampler's scale."""
        return pt.exp(self._parts(value)[-1])

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return the log of the slope of `backward`."""
        square, w, ratio, log_x = self._parts(value)
        rise = square * w * (1 + w * w) / pt.sqrt(value * value + 4)  # of `w`
        return log_x + pt.log(rise * (1 + 1 / ratio) * (self.knee / self.power))


def choose_scales(problem: Problem) -> dict[str, Transform]:
    """Return the scales of the variables that are unbounded or positive; the rest keep PyMC's."""
    sites, x, products = problem.sites, problem.starts[-1], _in_products(problem)
    alone, jointly = _standard_errors(problem, products)
    knees = np.where(products, _SLOPE_KNEE * alone, _NEVER * (sites.units + np.abs(x)))
    positive = _positive_shapes(problem, jointly)
    scales: dict[str, Transform] = {}
    for name, span in sites.variables.items():
        site = sites.each[span.start]
        if (site.lower, site.upper) == (-np.inf, np.inf):
            scales[name] = Sinh(knees[span])
        elif (site.lower, site.upper) == site.prior.support == (0, np.inf):
            scales[name] = ShiftedLog(*positive[:, span])
    return scales


def _in_products(problem: Problem) -> Mask:
    """Mark the sites of slopes that leave a factor whose mean is small.

    Other slopes trade off with each other or with an intercept along straight, narrow ridges,
    which a logarithm would bend.
    """
    model, free = problem.model, problem.transform.at(problem.starts[-1])[0]
    cells, latent = model.layout.cells, model.layout.latent
    groups = model.implied(model.values(free))
    leaving = cells.is_slope & (cells.column >= latent.start) & (not problem.prior_only)
    marks = [leaving & (g.means**2 < diagonal(g.cov))[cells.column] for g in groups]
    return np.concatenate(marks)[problem.table.first_rows[problem.sites.parameters]]


def _positive_shapes(problem: Problem, errors: Array) -> Array:
    """Return the rows `shift`, `knee` and `power` that would suit each site if it were positive."""
    sites, model, table, x = problem.sites, problem.model, problem.table, problem.starts[-1]
    v, n = x**sites.powers, model.n / len(table.groups)
    # A variance has the standard error `(shift + v) · sqrt(2 / n)`.
    shifts = np.maximum(errors * np.sqrt(n / 2) - v, errors)
    knees = _VARIANCE_KNEE * errors / (shifts + v)
    # A precision or a Wishart matrix's root is no term of a sum, and takes nearly a logarithm.
    is_term = (sites.powers >= 1) & (not problem.prior_only)
    return np.where(is_term, [shifts, knees, sites.powers], np.broadcast_arrays(x / 100, 1, 1))


def _standard_errors(problem: Problem, is_slope: Mask) -> tuple[Array, Array]:
    """Guess the posterior SD of each site's parameter, with the others known and with them free."""
    sites, table = problem.sites, problem.table
    free = problem.transform.at(problem.starts[-1])[0]
    information = Objective(problem.model, problem.means).at(free).information()
    # The priors make up for what the data do not identify.
    widths = problem.scales.units[table.first_rows]
    slopes = sites.parameters[is_slope]
    widths[slopes] = np.minimum(widths[slopes], sites.spreads[is_slope])
    information = np.nan_to_num(information) + np.diag(widths**-2)
    inverse = invert(information, table.constraints.elimination)
    return inverse.sd[sites.parameters], np.sqrt(inverse.matrix.diagonal())[sites.parameters]
