"""The public names of scale development."""

from mlsem.api.exploring import bartlett_test, efa, efa_table, kmo, parallel_analysis
from mlsem.api.identifying import identify
from mlsem.result.efa import Efa
from mlsem.result.identification import Identification
from mlsem.result.parallel import ParallelAnalysis

__all__ = [
    "Efa",
    "Identification",
    "ParallelAnalysis",
    "bartlett_test",
    "efa",
    "efa_table",
    "identify",
    "kmo",
    "parallel_analysis",
]
