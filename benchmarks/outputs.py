"""Record what users see, and compare with it later, to show that a rewrite changes nothing.

    python -m benchmarks.outputs record FILE [PATTERN ...]
    python -m benchmarks.outputs compare FILE [PATTERN ...]

The cases are the reference fits in the folder that MLSEM_CASES names, a few seeded studies, and a
grid of estimators and options. Patterns such as "hs_*" or "grid/MLR/*" choose among them. Only
public names are used. The record is a pickle, so compare only with one that you made.
"""

import argparse
import difflib
import itertools
import json
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mlsem
from benchmarks.timing import SHARED_DATA, real_data, seconds

CASES = Path(os.environ.get("MLSEM_CASES", SHARED_DATA.parent / "reference" / "cases"))
RELATIVE, ABSOLUTE = 1e-7, 1e-10  # the second is for rounding error about a true zero
SEPARATORS = {"IIS.dat": " ", "Howell1.csv": ";"}
RESAMPLED = ("hs_path_mediation", "democracy", "hs_school_metric", "hs_fiml", "clustered")

LIKELIHOODS = ("ML", "MLM", "MLMV", "MLR")
LEAST_SQUARES = ("GLS", "WLS", "DWLS", "WLSM", "WLSMV", "ULS", "ULSM", "ULSMV")
ESTIMATORS = (None, *LIKELIHOODS, *LEAST_SQUARES)
ERRORS = (None, "standard", "robust", "robust.sem", "robust.huber.white", "bootstrap", "none")
MISSING = ("listwise", "fiml", "ml.x", "pairwise")
DESIGNS: dict[str, dict[str, Any]] = {
    "plain": {},
    "cluster": {"cluster": "class"},
    "weights": {"sampling_weights": "weight"},
    "ranks": {"ranks": True},
    "wishart": {"likelihood": "wishart"},
    "sample_cov": {},
}
ITEMS = ["x1", "x4", "x5", "x6"]

Call = Callable[[], Any]
Outputs = Callable[[Any], Mapping[str, Call]]  # what to ask of a case's result
Record = dict[str, dict[str, Any]]  # by case, then by output


@cache
def _reference() -> dict[str, dict[str, Any]]:
    if not CASES.is_dir():
        sys.exit(f"There is no folder {CASES}. Set MLSEM_CASES to that of the reference cases.")
    return {path.stem: json.loads(path.read_text()) for path in sorted(CASES.glob("*.json"))}


@cache
def _data(name: str) -> pd.DataFrame:
    return real_data(name, SEPARATORS.get(name, ","))


def _fit(name: str) -> mlsem.Fit:
    case = _reference()[name]
    options = dict(case.get("options") or {})
    if cov := options.get("sample_cov"):
        options["sample_cov"] = pd.DataFrame(cov["values"], cov["names"], cov["names"])
    if "sample_mean" in options:
        options["sample_mean"] = pd.Series(options["sample_mean"])
    data = _data(case["data"]) if "data" in case else None
    return getattr(mlsem, case.get("function", "sem"))(case["model"], data, **options)


def _methods(result: Any, names: str) -> dict[str, Call]:
    return {name: getattr(result, name) for name in names.split()}


def _main_outputs(fit: mlsem.Fit) -> dict[str, Call]:
    return _methods(fit, "estimates fit_measures")


def _fit_outputs(fit: mlsem.Fit) -> dict[str, Call]:
    tables = "standardized rsquare vcov implied group_chisq modindices score_test effects"
    scales = "scores score_errors determinacy reliability htmt"
    texts = "summary estimates_table measures_table to_dot"
    residuals: dict[str, Call] = {
        f"{method.__name__} {kind}": partial(method, kind)
        for method in (fit.residuals, fit.mean_residuals)
        for kind in ("raw", "cor", "standardized")
    }
    others = _methods(fit, f"{tables} {scales} {texts}")
    return (
        _main_outputs(fit)
        | others
        | residuals
        | {"bartlett": partial(fit.scores, None, "bartlett")}
    )


def _lrt(case: Mapping[str, Any]) -> dict[str, mlsem.Fit]:
    return {name: _fit(name) for name in case["models"]}


def _lrt_outputs(fits: Mapping[str, mlsem.Fit]) -> dict[str, Call]:
    functions = ("lrt", "lrt_table", "fit_table", "measures_table", "estimates_table")
    tables: dict[str, Call] = {name: partial(getattr(mlsem, name), fits) for name in functions}
    return tables | {"lrt as text": lambda: repr(mlsem.lrt(fits))}


def _efa(case: Mapping[str, Any]) -> mlsem.Efa:
    return mlsem.efa(_data(case["data"])[case["columns"]], **case["options"])


def _efa_outputs(efa: mlsem.Efa) -> dict[str, Call]:
    tables = {x: partial(getattr, efa, x) for x in ("loadings", "phi", "uniquenesses")}
    return _methods(efa, "estimates fit_measures residuals scores summary to_syntax") | tables


def _prediction_outputs(case: Mapping[str, Any], fit: mlsem.Fit) -> dict[str, Call]:
    predictions = partial(fit.predict, case["outcome"], pd.DataFrame(case["at"]))
    return _fit_outputs(fit) | {"predict": predictions}


def _bootstrap(name: str) -> mlsem.Bootstrap:
    return _fit(name).bootstrap(40, seed=1)


def _monte_carlo(name: str) -> mlsem.MonteCarlo:
    return mlsem.monte_carlo(_fit(name), replications=20, seed=1)


def _others() -> dict[str, Call]:
    """Return a call of each public feature that the reference cases leave out."""
    data, model = mlsem.datasets.holzinger(), _reference()["hs_cfa"]["model"]
    items = data[[f"x{i}" for i in range(1, 10)]]
    return {
        "invariance": lambda: mlsem.invariance(model, data, group="school").summary(),
        "identify": lambda: mlsem.identify("f =~ x1 + x2"),
        "correlations": lambda: mlsem.correlations(items.round().clip(2, 5), ordered=True),
        "parallel_analysis": lambda: mlsem.parallel_analysis(items, draws=50),
        "efa_table": lambda: mlsem.efa_table(items, 3),
        "simulate": lambda: mlsem.simulate(_fit("hs_cfa"), 20, seed=1, skewness=0.5, kurtosis=1),
        "power_rmsea": lambda: mlsem.power_rmsea(24, power=0.8),
        "power": lambda: mlsem.power_satorra_saris(_fit("hs_cross_loading"), model, 100),
        "cutoffs": lambda: _fit("hs_cfa").cutoffs(40, seed=1),
        "profile": lambda: _fit("hs_cfa").profile("visual =~ x2"),
        "wald_test": lambda: mlsem.sem("x1 ~ a*x2 + b*x3", data).wald_test("a == b"),
    }


@cache
def _grid_data(ordinal: bool) -> pd.DataFrame:
    """Return four items with a few gaps, in 30 clusters, with weights."""
    items, rng = mlsem.datasets.holzinger()[ITEMS], np.random.default_rng(1)
    if ordinal:
        items = items.apply(pd.qcut, q=3, labels=False)
    items = items.mask(rng.random(items.shape) < 0.03)
    design = {"class": np.arange(len(items)) % 30, "weight": rng.uniform(0.5, 2, len(items))}
    return items.assign(**design)


def _grid_fit(
    estimator: str | None, se: str | None, kind: str, missing: str, design: str
) -> mlsem.Fit:
    data = _grid_data(kind == "ordinal")
    options: dict[str, Any] = {"estimator": estimator, "se": se, "missing": missing} | DESIGNS[
        design
    ]
    if kind == "ordinal":
        options["ordered"] = ITEMS
    if se == "bootstrap":
        options |= {"bootstrap": 5, "seed": 1}
    if design == "sample_cov":
        options |= {"sample_cov": data[ITEMS].cov(), "sample_nobs": len(data)}
    else:
        options["data"] = data
    return mlsem.cfa("f =~ " + " + ".join(ITEMS), **options)


def cases() -> Iterator[tuple[str, Call, Outputs]]:
    """Yield each case's name, the call that makes its result, and what to ask of that."""
    for name, case in _reference().items():
        if case["kind"] == "sem":
            yield name, partial(_fit, name), _fit_outputs
        elif case["kind"] == "predict":
            yield name, partial(_fit, name), partial(_prediction_outputs, case)
        elif case["kind"] == "lrt":
            yield name, partial(_lrt, case), _lrt_outputs
        elif case["kind"] == "efa":
            yield name, partial(_efa, case), _efa_outputs
    for name in RESAMPLED:
        tables = partial(_methods, names="estimates standardized bollen_stine summary")
        yield f"bootstrap/{name}", partial(_bootstrap, name), tables
        tables = partial(_methods, names="parameters fit_measures convergence summary")
        yield f"monte_carlo/{name}", partial(_monte_carlo, name), tables
    for name, call in _others().items():
        yield f"other/{name}", call, lambda _: {}
    for cell in itertools.product(ESTIMATORS, ERRORS, ("continuous", "ordinal"), MISSING, DESIGNS):
        yield "/".join(["grid", *map(str, cell)]), partial(_grid_fit, *cell), _main_outputs


def _plain(value: Any) -> Any:
    """Reduce a value to pandas or text, so that the record names none of mlsem's classes."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return pd.DataFrame(value).copy()
    return str(value if isinstance(value, str) else repr(value))


def _observe(name: str, call: Call, into: dict[str, Any]) -> Any:
    """Note a call's value or refusal, and its warnings. Return None if it was refused."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = call()
            into[name] = _plain(value)
        except mlsem.SemError as error:
            value, into[name] = None, f"SemError: {error}"
    if caught:
        into[f"{name} warnings"] = "\n".join(f"{x.category.__name__}: {x.message}" for x in caught)
    return value


def _whole_call(call: Call) -> None:
    with warnings.catch_warnings(action="ignore"):
        for output in _main_outputs(call()).values():
            output()


def observe(chosen: Callable[[str], bool]) -> Record:
    """Run the chosen cases. The reference fits are timed too, from the call to the main tables."""
    record: Record = {}
    for name, call, outputs in cases():
        if not chosen(name):
            continue
        seen = record[name] = {}
        result = _observe("result", call, seen)
        if result is None:
            continue
        for output, method in outputs(result).items():
            _observe(output, method, seen)
        if outputs is _fit_outputs:
            seen["seconds"] = seconds(partial(_whole_call, call), budget=0.04)
    return record


def difference(old: Any, new: Any) -> str:
    """Say how an output has changed: text at all, or numbers by more than rounding."""
    if isinstance(old, pd.DataFrame) and isinstance(new, pd.DataFrame):
        try:
            pd.testing.assert_frame_equal(old, new, rtol=RELATIVE, atol=ABSOLUTE)
        except AssertionError as error:
            return "\n".join(line[:200] for line in str(error).splitlines() if line)
        return ""
    lines = difflib.unified_diff(str(old).split("\n"), str(new).split("\n"), n=0, lineterm="")
    return "\n".join(list(lines)[2:12])


def compare(old: Record, new: Record) -> int:
    """Print each difference and the ratio of the times, and count the cases that differ."""
    changed, ratios = set(), {}
    for name in old | new:
        before, after = dict(old.get(name, {})), dict(new.get(name, {}))
        times = before.pop("seconds", None), after.pop("seconds", None)
        if all(times):
            ratios[name] = times[1] / times[0]
        for output in before | after:
            if text := difference(before.get(output, "absent"), after.get(output, "absent")):
                changed.add(name)
                print(f"{name}: {output}", *text.splitlines(), sep="\n    ")
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        median = np.median(list(ratios.values()))
        print(
            f"CPU time over the record's: median {median:.2f}, most {ratios[worst]:.2f} ({worst})"
        )
    print(f"{len(changed)} of {len(old | new)} cases differ")
    return len(changed)


def main() -> int:
    """Record or compare, and return the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("record", "compare"))
    parser.add_argument("file", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    arguments = parser.parse_args()

    def chosen(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in arguments.patterns)

    if not (new := observe(chosen)):
        parser.error("no case matches the patterns")
    if arguments.action == "record":
        arguments.file.write_bytes(pickle.dumps(new))
        print(f"{len(new)} cases recorded in {time.process_time():.0f} CPU seconds")
        return 0
    old = pickle.loads(arguments.file.read_bytes())
    return 1 if compare({name: x for name, x in old.items() if chosen(name)}, new) else 0


if __name__ == "__main__":
    sys.exit(main())
