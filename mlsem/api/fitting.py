"""Fit a model."""

from mlsem.errors import warn
from mlsem.estimation.diagnosis import diagnose
from mlsem.estimation.solve import solve
from mlsem.inference.fitted import Fitted
from mlsem.linalg import quiet_numerics
from mlsem.options import takes
from mlsem.request import Request, prepare
from mlsem.result.fit import Fit


def _fit(request: Request, growth: bool) -> Fit:
    with quiet_numerics():
        model, notes = prepare(request, growth)
        solution = solve(model)
        notes += diagnose(solution)
        fit = Fit(Fitted(solution), notes)
    for note in notes:
        warn(note)
    return fit


@takes(Request)
def cfa(request: Request) -> Fit:
    """Fit a confirmatory factor model, with lavaan's defaults.

    Examples
    --------
    >>> from mlsem import datasets
    >>> fit = cfa("visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6", datasets.holzinger())
    >>> fit
    <Fit: ML, 301 rows, 13 parameters, chisq(8) = 24.361; see .summary()>
    """
    return _fit(request, growth=False)


@takes(Request)
def sem(request: Request) -> Fit:
    """Fit a structural equation model. As in lavaan, the defaults are those of `cfa`."""
    return _fit(request, growth=False)


@takes(Request)
def growth(request: Request) -> Fit:
    """Fit a latent growth model: observed intercepts are zero and the factors' means are free."""
    return _fit(request, growth=True)
