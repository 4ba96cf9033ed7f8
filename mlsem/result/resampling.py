"""A fit's methods: the bootstrap and profile likelihood."""

from mlsem.result.base import FitBase


class ResamplingMethods(FitBase):
    """The bootstrap and profile likelihood."""
