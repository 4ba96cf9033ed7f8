"""Fit tables whose blocks differ, for which there is no syntax."""

from dataclasses import replace

from mlsem import Spec
from mlsem.data.sample import Sample
from mlsem.estimation.model import Model
from mlsem.fit.api import fit_model
from mlsem.linalg import quiet_numerics
from mlsem.prepare import Request, prepare
from mlsem.spec.block import BlockSpec
from mlsem.spec.frozen import FrozenDict
from mlsem.spec.table import build_table


def joint_fit(texts, frames, group_equal=(), **options):
    """Fit each model to its own rows, as the groups of one sample; both dicts are by label."""
    models = {x: prepare(Request(text, frames[x], **options))[0] for x, text in texts.items()}
    groups = [
        replace(model.sample.groups[0], label=label, names=model.sample.names)
        for label, model in models.items()
    ]
    whole, first = Spec("\n".join(texts.values())), next(iter(models.values()))
    blocks = [BlockSpec(g, "", model.table.spec) for g, model in enumerate(models.values())]
    counts = FrozenDict(x for model in models.values() for x in model.defaults.n_thresholds.items())
    defaults = replace(first.defaults, group_equal=group_equal, n_thresholds=counts)
    table = build_table(whole, defaults, tuple(texts), blocks)
    sample = Sample(whole.observed, tuple(groups))
    with quiet_numerics():
        return fit_model(Model.of(table, sample, first.settings, first.estimator), [])
