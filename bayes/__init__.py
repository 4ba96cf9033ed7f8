"""Bayesian structural equation models, from the same specifications as `mlsem`."""

import sys
from importlib.util import find_spec

from bayes.api import build, cfa, growth, sem
from bayes.comparison import Comparison, compare
from bayes.posterior import Posterior
from bayes.ranking import fit_table

__all__ = ["Comparison", "Posterior", "build", "cfa", "compare", "fit_table", "growth", "sem"]

# The `mlsem` command imports this package only to list `compare`, which needs no PyMC.
if find_spec("pymc") is None and "mlsem.cli.main" not in sys.modules:
    raise ModuleNotFoundError(
        "bayes needs PyMC, which comes with mlsem's 'bayes' extra. In mlsem's folder, run: "
        'pip install ".[bayes]"',
        name="pymc",
    )
