"""Time mlsem beside its peers: `python -m benchmarks [SUITE ...]`."""

import importlib
import sys

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before threads can be limited)
from threadpoolctl import threadpool_limits

SUITES = {
    "textbook": "core",
    "large": "core",
    "overheads": "core",
}


def main(names: list[str]) -> None:
    """Run the named suites, or all."""
    if unknown := set(names) - SUITES.keys():
        sys.exit(f"Unknown suite {', '.join(unknown)}. Choose from: {', '.join(SUITES)}.")
    print("| Work | mlsem, ms | Peer | Peer, ms | Ratio | Check |\n|---|--:|---|--:|--:|---|")
    with threadpool_limits(1):
        for name in names or SUITES:
            getattr(importlib.import_module(f"benchmarks.{SUITES[name]}"), name)()


if __name__ == "__main__":
    main(sys.argv[1:])
