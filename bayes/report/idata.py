"""The draws as ArviZ's data."""

from typing import Any

import numpy as np
import xarray as xr

from bayes.chains.draws import Draws
from bayes.sampling.compat import inference_data
from mlsem.engine import Array


def to_idata(draws: Draws, casewise: Array | None) -> Any:
    """Label the parameters by class and name, and the cases by their position in the data."""
    table, sample = draws.model.table, draws.model.sample
    columns = {name: table.first_rows[at] for name, at in draws.problem.variables().items()}
    columns = {name: at[~np.isin(at, table.nuisance_rows)] for name, at in columns.items()}
    if table.defined:
        columns["defined"] = np.arange(len(table.rows), draws.values.shape[1])
    both, names = ("chain", "draw"), draws.names
    coords = {"chain": np.arange(draws.chains), "draw": np.arange(len(draws) // draws.chains)}
    groups = {
        "posterior": xr.Dataset(
            {
                k: ((*both, f"{k}_of"), draws.by_chain(draws.values[:, at]))
                for k, at in columns.items()
            },
            coords | {f"{k}_of": [names[i] for i in at] for k, at in columns.items()},
        ),
        "sample_stats": xr.Dataset({k: (both, x) for k, x in draws.stats.items()}, coords),
    }
    if cases := [(g.cases.positions, g.cases.values + g.mean) for g in sample.groups if g.cases]:
        positions, rows = map(np.concatenate, zip(*cases, strict=True))
        labels = {"case": positions, "item": list(sample.names)}
        groups["observed_data"] = xr.Dataset({"data": (("case", "item"), rows)}, labels).sortby(
            "case"
        )
        if casewise is not None:
            terms = {"data": ((*both, "case"), draws.by_chain(casewise))}
            groups["log_likelihood"] = xr.Dataset(terms, coords | {"case": positions}).sortby(
                "case"
            )
    return inference_data(groups)
