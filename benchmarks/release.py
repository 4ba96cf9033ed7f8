"""Time this checkout beside another: `python -m benchmarks.release OTHER [PATTERN ...]`.

Each version runs in a process of its own, and they take turns call by call, so that a busy machine
slows both alike. A ratio is the median, over the turns, of our CPU time over the other's.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks import core, features, models, ordinal, real_data
from benchmarks.lavaan import Job
from benchmarks.timing import whole_call

ROOT = Path(__file__).parents[1]
_SECONDS, _LEAST_TURNS, _MOST_TURNS = 0.6, 5, 150
# The version under test is imported first, and then our benchmarks, which are the same for both.
_WORKER = (
    "import sys; sys.path.insert(0, sys.argv[1]); import mlsem; sys.path[0] = sys.argv[2]; "
    "from benchmarks.release import serve; serve()"
)


def _work() -> dict[str, Callable[[], Any]]:
    jobs = [*core.textbook_jobs(), *real_data.real_jobs(), *real_data.large_jobs()[:-1]]
    jobs += [*ordinal.ordinal_jobs(), ordinal.path_job()]
    jobs += [Job(f"CFA, {10 * k} indicators", *models.factor_model(10, k, 1000)) for k in (10, 30)]
    work: dict[str, Callable[[], Any]] = {job.name: partial(whole_call, job) for job in jobs}
    for size, shape in features.SIZES.items():
        calls = features.all_work(features.Study.of(*shape))
        work |= {f"{name}, {size}": call for name, (call, _) in calls.items()}
    return work


def serve() -> None:
    """Print the names of the work, and then the time of each that standard input names."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        work = _work()
        print(*work, sep="\t", flush=True)
        for name in sys.stdin:
            started = time.process_time()
            work[name.strip()]()
            print(time.process_time() - started, flush=True)


class _Version:
    def __init__(self, folder: Path) -> None:
        command = [sys.executable, "-c", _WORKER, str(folder.resolve()), str(ROOT)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def read(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip()

    def seconds(self, name: str) -> float:
        print(name, file=self.process.stdin, flush=True)
        return float(self.read())


def main(other: str, *patterns: str) -> None:
    """Print a row for each piece of work, and the median of their ratios."""
    ours, theirs = _Version(ROOT), _Version(Path(other))
    names, ratios = ours.read().split("\t"), []
    theirs.read()
    print("| Work | ms | Other, ms | Ratio |\n|---|--:|--:|--:|")
    for name in names:
        if patterns and not any(fnmatchcase(name, pattern) for pattern in patterns):
            continue
        first = max(version.seconds(name) for version in (ours, theirs))
        count = min(max(round(_SECONDS / first), _LEAST_TURNS), _MOST_TURNS)
        turns = [(ours.seconds(name), theirs.seconds(name)) for _ in range(count)]
        ratios.append(statistics.median(a / b for a, b in turns))
        times = " | ".join(f"{1e3 * statistics.median(x):,.1f}" for x in zip(*turns, strict=True))
        print(f"| {name} | {times} | {ratios[-1]:.2f} |", flush=True)
    slower = sum(ratio > 1.05 for ratio in ratios)
    print(f"median {statistics.median(ratios):.2f}; {slower} of {len(ratios)} are above 1.05")
    for version in (ours, theirs):
        version.process.communicate()


if __name__ == "__main__":
    main(*sys.argv[1:])
