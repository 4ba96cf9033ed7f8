"""Whether the default priors depend on how a model is written: `python -m benchmarks priors`.

It runs the relations of `tests/relations/test_posterior.py` over many more random models.
"""

import numpy as np

from tests.relations.test_posterior import density_gap, distance_from_mle

_DENSITIES, _POSTERIORS = 200, 24


def priors() -> None:
    """Print the median and the worst of each measure."""
    densities = [density_gap(seed) for seed in range(_DENSITIES)]
    gaps, ratios = zip(*map(distance_from_mle, range(_POSTERIORS)), strict=True)
    print("| Measure | Models | Median | Worst | Its seed |\n|---|--:|--:|--:|--:|")
    for name, values in {
        "Range of the log prior density over three ways of writing": densities,
        "Largest gap between posterior mean and MLE, in SEs": gaps,
        "Largest ratio of posterior SD and SE, either way": ratios,
    }.items():
        figures = f"{np.median(values):.3g} | {np.max(values):.3g} | {np.argmax(values)}"
        print(f"| {name} | {len(values)} | {figures} |")
