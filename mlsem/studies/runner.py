"""Run many replications in fixed batches, on any number of workers, with one result."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from mlsem.arguments import whole_number
from mlsem.linalg import quiet_numerics

Outcome = TypeVar("Outcome")
Task = Callable[[range, np.random.Generator], Outcome]


def _batch(task: Task[Outcome], numbers: range, seed: int) -> Outcome:
    with quiet_numerics():
        return task(numbers, np.random.default_rng([seed, numbers.start]))


def settled_seed(seed: int | None) -> int:
    """Return the user's seed, or a fresh one that can be reported and used again."""
    return (
        int(np.random.default_rng().integers(2**31))
        if seed is None
        else whole_number("seed", seed, 0)
    )


def replicate(
    task: Task[Outcome], count: int, batch: int, seed: int, n_jobs: int | None, title: str
) -> Iterator[Outcome]:
    """Yield `task(numbers, generator)` for each batch of the replications, in order.

    A batch's generator depends only on the seed and its place, so neither the number of workers
    nor joblib's back end changes the result. A terminal gets a progress bar.
    """
    from joblib import Parallel, delayed
    from tqdm import tqdm

    if n_jobs not in (None, -1):
        whole_number("n_jobs", n_jobs, 1)
    batches = [range(start, min(start + batch, count)) for start in range(0, count, batch)]
    run = Parallel(n_jobs=n_jobs, return_as="generator")
    outcomes = run(delayed(_batch)(task, numbers, seed) for numbers in batches)
    with tqdm(total=count, desc=title, disable=None, delay=0.5, leave=False) as bar:
        for outcome, numbers in zip(outcomes, batches, strict=True):
            bar.update(len(numbers))
            yield outcome
