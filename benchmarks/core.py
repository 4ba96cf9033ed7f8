"""Maximum likelihood on complete data."""

import os
import re
import statistics
import time
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import mlsem
from benchmarks import models
from benchmarks.lavaan import Job, disagreements, run_lavaan
from benchmarks.timing import beside_lavaan, process_seconds, real_data, report, seconds, whole_call


def textbook_jobs() -> list[Job]:
    """List the models of 9 to 25 variables."""
    holzinger, life = mlsem.datasets.holzinger(), real_data("life_satisfaction.csv")
    return [
        Job("Holzinger-Swineford CFA, 9 variables", models.HOLZINGER, holzinger),
        Job("path model, 9", models.PATH, holzinger),
        Job("growth with covariates, 10", models.GROWTH, models.growth_data(), function="growth"),
        Job("political democracy SEM, 11", models.DEMOCRACY, mlsem.datasets.political_democracy()),
        Job("life satisfaction CFA, 15", models.LIFE_CFA, life),
        Job("life satisfaction SEM, 15", models.LIFE_SEM, life),
        Job("personality CFA, 25", models.BFI, real_data("bfi.csv")),
    ]


def beside_semopy(job: Job) -> None:
    """Time semopy's fit, estimates and statistics, and compare χ²."""
    import semopy

    # Both get the model that semopy can read, and only the rows and columns that it needs.
    used = job.data[list(job.fit().spec.observed)].dropna()
    job = replace(job, model=re.sub(r".*:=.*|\w+\*", "", job.model), data=used)
    text = job.model.replace("SE_Academic + SE_Social ~", "SE_Academic, SE_Social ~")
    ours = seconds(partial(whole_call, job))

    def work() -> float:
        model = semopy.Model(text)
        model.fit(used)
        model.inspect(std_est=True)
        return semopy.calc_stats(model)["chi2"].iloc[0]

    gap = work() - job.fit().fit_measures()["chisq"]
    report(
        job.name,
        ours,
        "semopy",
        seconds(work),
        "same χ²" if abs(gap) < 0.05 else f"χ² off by {gap:.2f}",
    )


def textbook() -> None:
    """Time small models."""
    for job in textbook_jobs():
        beside_lavaan(job)
        if job.function != "growth":  # semopy has no growth model
            beside_semopy(job)


def large() -> None:
    """Time large models, and their modification indices."""
    hundred = Job("CFA, 100 indicators", *models.factor_model(10, 10, 1000))
    beside_lavaan(hundred, repeats=3, memory=True)
    beside_lavaan(Job("CFA, 300 indicators", *models.factor_model(30, 10, 2000)), 1, memory=True)
    answer, fit = run_lavaan([hundred], ["modindices"], time_reports_only=True)[0], hundred.fit()
    remark = next(disagreements(hundred, fit, answer), "agree")
    theirs = statistics.median(answer["seconds"])
    report("all modification indices, 100", seconds(fit.modindices), "lavaan", theirs, remark)


def overheads() -> None:
    """Time many rows, the import, and the default number of threads."""
    job = Job("a million rows, 30 columns", *models.factor_model(6, 5, 1_000_000))
    values = job.data.to_numpy()
    report(
        job.name,
        seconds(partial(whole_call, job), 3),
        "numpy.cov",
        seconds(lambda: np.cov(values.T), 3),
    )
    ours, theirs = process_seconds(
        ["-c", "import mlsem"], ["-c", "import pandas, scipy.linalg, scipy.special"]
    )
    report("import mlsem", ours, "pandas and SciPy", theirs)
    for job in (textbook_jobs()[0], Job("CFA, 100 indicators", *models.factor_model(10, 10, 1000))):
        one = seconds(partial(whole_call, job), clock=time.perf_counter)
        with threadpool_limits(os.cpu_count()):
            default = seconds(partial(whole_call, job), clock=time.perf_counter)
        report(f"{job.name}, default threads", default, "one thread", one, "wall time")
