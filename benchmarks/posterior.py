"""Time the posterior as a whole process: the smallest bulk ESS for each CPU second."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import mlsem
from benchmarks import models
from benchmarks.lavaan import ONE_THREAD
from benchmarks.posterior_peers import Layout, jags, pymc_scores
from benchmarks.timing import real_data

_JOBS: dict[str, Callable[[], tuple[str, pd.DataFrame]]] = {
    "IIS.dat": lambda: ("f1 =~ PI + AD + IGC; f2 =~ FI + FC", real_data("IIS.dat", " ")),
    "life satisfaction": lambda: (models.LIFE_SEM, real_data("life_satisfaction.csv")),
    "political democracy": lambda: (models.DEMOCRACY, mlsem.datasets.political_democracy()),
    "50 indicators": lambda: models.factor_model(5, 10, 500),
    "9 indicators, n = 60": lambda: models.factor_model(3, 3, 60),
    "9 indicators, n = 1,000": lambda: models.factor_model(3, 3, 1000),
    "9 indicators, n = 100,000": lambda: models.factor_model(3, 3, 100_000),
}
_WITH_PEERS = list(_JOBS)[:3]


def _ours(model: str, data: pd.DataFrame) -> float:
    import bayes

    return bayes.sem(model, data, meanstructure=True, seed=1).estimates()["ess_bulk"].min()


def _process(program: str, job: str, **environment: str) -> tuple[float, float]:
    """Return the ESS and the CPU seconds of a new process, its compilers included."""
    command, before = [sys.executable, "-m", "benchmarks.posterior", program, job], os.times()
    variables = os.environ | ONE_THREAD | environment
    output = subprocess.check_output(command, env=variables, cwd=Path(__file__).parents[1])
    return float(output.split()[-1]), sum(os.times()[2:4]) - sum(before[2:4])


def _row(job: str, program: str, ess: float, seconds: float, ours: float | None = None) -> None:
    ratio = "" if ours is None else f"{ours / (ess / seconds):.1f}"
    print(
        f"| {job} | {program} | {ess:,.0f} | {seconds:.1f} | {ess / seconds:,.1f} | {ratio} |",
        flush=True,
    )


def posterior() -> None:
    """Time `bayes` from an empty compile cache on, and its peers with a warm one."""
    print("| Model | Program | Smallest ESS | CPU s | ESS/s | Ratio |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        cache = {"PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        _row(
            "life satisfaction",
            "bayes, first ever run",
            *_process("bayes", "life satisfaction", **cache),
        )
        _row("IIS.dat", "bayes, a new model", *_process("bayes", "IIS.dat", **cache))
        for job, load in _JOBS.items():
            ess, seconds = _process("bayes", job, **cache)
            _row(job, "bayes", ess, seconds)
            if job in _WITH_PEERS:
                _row(job, "JAGS", *jags(Layout.of(*load())), ess / seconds)
                _process("warm-up", job)
                _row(job, "PyMC with scores, nutpie", *_process("pymc", job), ess / seconds)


if __name__ == "__main__":
    program, (model, data) = sys.argv[1], _JOBS[sys.argv[2]]()
    draws = 10 if program == "warm-up" else 1000
    print(_ours(model, data) if program == "bayes" else pymc_scores(Layout.of(model, data), draws))
