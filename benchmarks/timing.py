"""Measure CPU time and memory, and print a table of ratios."""

import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.lavaan import EXPLAINED, Job, disagreements, run_lavaan

PATIENCE = float(os.environ.get("MLSEM_PATIENCE", "60"))  # seconds for one lavaan job
SHARED_DATA = Path(os.environ.get("MLSEM_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real_data(name: str, separator: str = ",") -> pd.DataFrame:
    """Read a data set that cannot be bundled, from the folder that MLSEM_DATA names."""
    return pd.read_csv(SHARED_DATA / name, sep=separator)


def seconds(
    work: Callable[[], Any], budget: float = 1.0, clock: Callable[[], float] = time.process_time
) -> float:
    """Return the median time of calls made for about `budget` seconds, after one to warm up."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget:
        started = clock()
        work()
        times.append(clock() - started)
        if times[0] > 10 * budget:
            return times[0]
    return statistics.median(times[1:])


def process_seconds(*commands: Sequence[str], repeats: int = 9) -> list[float]:
    """Return each Python command's median CPU time as a whole process, run in turns."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(repeats + 1):
        for command, each in zip(commands, times, strict=True):
            process = subprocess.Popen(
                [sys.executable, *command], env=environment, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise RuntimeError(f"{command} failed")
            each.append(usage.ru_utime + usage.ru_stime)
    return [statistics.median(each[1:]) for each in times]


def megabytes(work: Callable[[], Any]) -> float:
    """Return the most memory that a call holds at once."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(work: str, ours: float, peer: str, theirs: float, remark: str = "") -> None:
    """Print one row of the table in docs/performance.md."""
    cells = (
        work,
        f"{ours * 1e3:,.1f}",
        peer,
        f"{theirs * 1e3:,.1f}",
        f"{theirs / ours:.2f}",
        remark,
    )
    print("|", " | ".join(cells), "|", flush=True)


def whole_call(job: Job) -> None:
    """Go from the syntax and the DataFrame to the two main tables."""
    fit = job.fit()
    fit.estimates()
    fit.fit_measures()


def beside_lavaan(job: Job, repeats: int = 21, memory: bool = False) -> None:
    """Time the whole call in both programs, and check that they agree."""
    try:
        answer = run_lavaan([job], ("estimates", "printed_measures"), repeats, PATIENCE + 5)[0]
    except subprocess.TimeoutExpired:
        theirs, remarks = PATIENCE, ["lavaan was stopped, so the ratio is a lower bound"]
    else:
        theirs = statistics.median(answer["seconds"][repeats > 1 :])
        differences = disagreements(job, job.fit(), answer)
        remarks = [line for line in differences if not line.startswith(EXPLAINED)][:2] or ["agree"]
    ours = seconds(lambda: whole_call(job))
    if memory:
        remarks.append(f"{megabytes(lambda: whole_call(job)):.0f} MB")
    report(job.name, ours, "lavaan", theirs, "; ".join(remarks))
