"""A fit's methods for scale development."""

from mlsem.result.base import FitBase


class ScaleMethods(FitBase):
    """Factor scores and reliability."""
