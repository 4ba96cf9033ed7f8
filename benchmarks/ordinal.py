"""Ordinal items, and a large path model."""

import numpy as np
import pandas as pd

from benchmarks import models
from benchmarks.core import beside_semopy
from benchmarks.lavaan import Job
from benchmarks.timing import SHARED_DATA, beside_lavaan, real_data


def likert_job(n_factors: int, n_items: int, n: int, cuts: list[float]) -> Job:
    """Cut simulated items into categories."""
    model, data = models.factor_model(n_factors, n_items, n)
    items = pd.DataFrame(np.digitize(data - 3, cuts), columns=data.columns)
    name = f"WLSMV, {items.shape[1]} items of {len(cuts) + 1} categories, {n:,} rows"
    return Job(name, model, items, {"ordered": True})


def ordinal_jobs() -> list[Job]:
    """List the models of 8 to 25 items."""
    bfi, ordered = real_data("bfi.csv"), {"ordered": True}
    ten = "\n".join(models.BFI.splitlines()[1::2])
    return [
        likert_job(2, 4, 500, [0.3]),
        likert_job(2, 4, 500, [-1, -0.3, 0.4, 1.2]),
        Job("WLSMV, 10 personality items", ten, bfi, ordered),
        Job("WLSMV with two covariates, 10 items", f"{ten}\nC + N ~ age + gender", bfi, ordered),
        Job("WLSMV, 25 personality items", models.BFI, bfi, ordered),
    ]


def path_job() -> Job:
    """Return the path model of 100 variables."""
    return Job("path model, 100", (SHARED_DATA / "dag100.lav").read_text(), real_data("dag100.csv"))


def ordinal() -> None:
    """Time them all."""
    for job in ordinal_jobs():
        beside_lavaan(job, repeats=4)
    beside_lavaan(likert_job(6, 10, 5000, [-1, -0.3, 0.4, 1.2]), repeats=1, memory=True)
    beside_lavaan(path_job(), repeats=1)
    beside_semopy(path_job())
