"""A fit's methods: diagrams, plots, tables and the report."""

from mlsem.result.base import FitBase


class PublishingMethods(FitBase):
    """Diagrams, plots, tables and the report."""
