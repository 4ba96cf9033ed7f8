"""Several posteriors of the same data, from the best to the worst."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes.matching import require_same_data
from bayes.posterior import Posterior
from mlsem import SemError
from mlsem.engine import Array, Model


def fit_table(*posteriors: Posterior | Mapping[str, Posterior], **named: Posterior) -> pd.DataFrame:
    """Rank models by `looic`, or by `dic` if there are no raw data.

    `looic_diff` is the distance from the best model, and `se_diff` its standard error.
    `log_bayes_factor` is the marginal log-likelihood less the best model's.
    """
    models: dict[str, Posterior] = {}
    for i, each in enumerate(posteriors, 1):
        models |= each if isinstance(each, Mapping) else {f"Model {i}": each}
    models |= named
    if not models or not all(isinstance(each, Posterior) for each in models.values()):
        raise SemError("bayes.fit_table ranks posteriors. For ML fits, use mlsem.fit_table.")
    first, *others = (each.record.model for each in models.values())
    for other in others:
        require_same_data(first, other)
        given = [{model.layout.names[i] for i in model.given} for model in (first, other)]
        if given[0] != given[1] or first.settings.meanstructure != other.settings.meanstructure:
            raise SemError(
                "These likelihoods cannot be compared: the models must have the same fixed "
                "covariates (or fixed_x=False) and the same meanstructure."
            )
    table = pd.DataFrame({name: each.fit_measures() for name, each in models.items()}).T
    has_loo = table["looic"].notna().all()
    table = table.sort_values("looic" if has_loo else "dic")
    if has_loo:
        if any(not np.allclose(_rows(first), _rows(x), equal_nan=True) for x in others):
            raise SemError("The data's rows are in different orders, so LOO cannot pair them.")
        terms = np.array([models[name].pointwise_loo()["elpd"] for name in table.index])
        table["looic_diff"] = table["looic"] - table["looic"].iloc[0]
        table["se_diff"] = 2 * np.sqrt(terms.shape[1] * (terms - terms[0]).var(1))
    table["log_bayes_factor"] = table["marginal_loglik"] - table["marginal_loglik"].iloc[0]
    return table.astype({"npar": int})


def _rows(model: Model) -> Array:
    sample = model.sample
    values = np.concatenate([group.cases.values for group in sample.groups if group.cases])
    return values[:, np.argsort(sample.names)] / np.nanstd(values, 0)[np.argsort(sample.names)]
