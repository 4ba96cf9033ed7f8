"""Each command as a whole process, on the small and the large study."""

import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.features import SIZES, Study
from benchmarks.timing import process_seconds

_COMMANDS = (
    "fit sem.lav data.csv",
    "fit sem.lav data.xlsx --format json",
    "fit sem.lav gaps.csv --missing fiml --estimator MLR",
    "fit cfa.lav cut.csv --ordered all",
    "fit sem.lav data.csv --se bootstrap",
    "fit sem.lav data.csv --diagram fit.pdf --tables fit.xlsx",
    "fit sem.lav data.csv --report fit.html",
    "lrt sem.lav null.lav data.csv",
    "invariance cfa.lav data.csv --group g",
    "efa items.csv",
    "compare sem.lav data.csv --seed 1",
)


def _times(size: tuple[int, int, int]) -> list[float]:
    study = Study.of(*size)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        texts = {"sem": study.model, "null": f"{study.model}; a == 0", "cfa": study.cfa}
        for name, text in texts.items():
            Path(f"{name}.lav").write_text(text)
        for name in ("data", "items", "gaps", "cut"):
            getattr(study, name).to_csv(f"{name}.csv", index=False)
        study.data.to_excel("data.xlsx", index=False)
        calls = (["-m", "mlsem", *command.split()] for command in _COMMANDS)
        return process_seconds(["-c", "import pandas, scipy.linalg"], *calls, repeats=1)


def commands() -> None:
    """Print each command's CPU seconds, below those of the imports that none can avoid."""
    print("| Command | Small, s | Large, s |\n|---|--:|--:|")
    names = ("import pandas, scipy.linalg", *(f"mlsem {command}" for command in _COMMANDS))
    for name, small, large in zip(names, *map(_times, SIZES.values()), strict=True):
        print(f"| `{name}` | {small:.1f} | {large:.1f} |")
