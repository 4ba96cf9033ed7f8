"""Structural equation models in lavaan's syntax, fitted by maximum likelihood."""

from mlsem import datasets
from mlsem.api.comparing import fit_table, lrt
from mlsem.api.correlating import correlations
from mlsem.api.fitting import cfa, growth, sem
from mlsem.api.publishing import *  # noqa: F403
from mlsem.api.questions import *  # noqa: F403
from mlsem.api.scales import *  # noqa: F403
from mlsem.api.studies import invariance
from mlsem.errors import SemError, SemWarning
from mlsem.result.fit import Fit
from mlsem.spec.spec import Spec

__version__ = "0.1.0"

__all__ = [
    "Fit",
    "SemError",
    "SemWarning",
    "Spec",
    "cfa",
    "correlations",
    "datasets",
    "fit_table",
    "growth",
    "invariance",
    "lrt",
    "sem",
]
