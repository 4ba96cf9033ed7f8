"""Structural equation models in lavaan's syntax, fitted by maximum likelihood."""

from mlsem import datasets
from mlsem.api import cfa, fit_table, growth, lrt, sem
from mlsem.errors import SemError, SemWarning
from mlsem.result import Fit
from mlsem.spec.spec import Spec

__version__ = "0.1.0"

__all__ = [
    "Fit",
    "SemError",
    "SemWarning",
    "Spec",
    "cfa",
    "datasets",
    "fit_table",
    "growth",
    "lrt",
    "sem",
]
