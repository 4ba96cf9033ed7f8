"""Structural equation models in lavaan's syntax, fitted by maximum likelihood."""

from mlsem import datasets
from mlsem.analysis.predictions import grid
from mlsem.api.comparing import fit_table, lrt
from mlsem.api.correlating import correlations
from mlsem.api.exploring import bartlett_test, efa, efa_table, kmo, parallel_analysis
from mlsem.api.fitting import cfa, growth, sem
from mlsem.api.identifying import identify
from mlsem.api.matrices import read_cov
from mlsem.api.monte_carlo import monte_carlo
from mlsem.api.power import power_rmsea, power_satorra_saris
from mlsem.api.publishing import lrt_table, read_data
from mlsem.api.simulating import simulate
from mlsem.api.studies import invariance
from mlsem.data.matrices.moments import Moments
from mlsem.errors import SemError, SemWarning
from mlsem.report.publishable import (
    diagram,
    estimates_table,
    measures_table,
    plot_estimates,
    to_dot,
)
from mlsem.report.tables.table import Table
from mlsem.result.bootstrap import Bootstrap
from mlsem.result.efa import Efa
from mlsem.result.fit import Fit
from mlsem.result.identification import Identification
from mlsem.result.invariance import Invariance
from mlsem.result.monte_carlo import MonteCarlo
from mlsem.result.parallel import ParallelAnalysis
from mlsem.spec.spec import Spec

__version__ = "0.2.0"

__all__ = [
    "Bootstrap",
    "Efa",
    "Fit",
    "Identification",
    "Invariance",
    "Moments",
    "MonteCarlo",
    "ParallelAnalysis",
    "SemError",
    "SemWarning",
    "Spec",
    "Table",
    "bartlett_test",
    "cfa",
    "correlations",
    "datasets",
    "diagram",
    "efa",
    "efa_table",
    "estimates_table",
    "fit_table",
    "grid",
    "growth",
    "identify",
    "invariance",
    "kmo",
    "lrt",
    "lrt_table",
    "measures_table",
    "monte_carlo",
    "parallel_analysis",
    "plot_estimates",
    "power_rmsea",
    "power_satorra_saris",
    "read_cov",
    "read_data",
    "sem",
    "simulate",
    "to_dot",
]
