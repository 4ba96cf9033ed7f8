"""A fit's methods: effects, predictions and contrasts."""

from mlsem.result.base import FitBase


class QuestionMethods(FitBase):
    """Effects, predictions and contrasts."""
