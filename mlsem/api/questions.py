"""Effects, predictions and contrasts."""

from mlsem.analysis.predictions import grid

__all__ = ["grid"]
