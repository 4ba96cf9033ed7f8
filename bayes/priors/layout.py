"""The priors treat a variable alike in all groups, so they need one layout for them all."""

from mlsem.engine import Layout, Model


def common_layout(model: Model) -> Layout:
    """Return the layout of all groups, or refuse a model that has several."""
    return model.common_layout("a posterior")
