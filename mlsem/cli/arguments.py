"""What the subcommands share. Packages that add a subcommand may use this module too.

A subcommand's parser sets `run`, a function of the parsed arguments that prints the result.
"""

import argparse
import os
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from mlsem.data.files import read_table, read_text
from mlsem.errors import SemError
from mlsem.spec.spec import Spec

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def names(text: str) -> list[str]:
    """Split a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _items(text: str) -> bool | list[str]:
    return text == "all" or names(text)


_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_LIST: dict[str, Any] = {"type": names, "action": "extend", "metavar": "A,B"}
_COLUMN: dict[str, Any] = {"metavar": "COLUMN"}
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "meanstructure": ("model the means too", _SWITCH),
    "std_lv": ("scale factors by unit variance, not by their first loading", _SWITCH),
    "orthogonal": ("fix the covariances among factors to 0", _SWITCH),
    "effect_coding": ("make each factor's loadings average 1", _SWITCH),
    "fixed_x": ("take the covariates' moments as given (default: yes)", _SWITCH),
    "estimator": ("ML (default), MLM, MLMV, MLR, WLSMV, ULSMV, DWLS, ULS, WLS or GLS", {}),
    "missing": ("listwise (default), fiml, ml.x or pairwise", {}),
    "ordered": ("the ordinal items, or 'all'", {"type": _items, "metavar": "A,B"}),
    "parameterization": ("delta (default) or theta", {}),
    "ranks": ("fit Spearman correlations", _SWITCH),
    "information": ("expected or observed", {}),
    "likelihood": ("normal (default) or wishart", {}),
    "se": ("standard, robust, bootstrap or none", {}),
    "bootstrap": ("the number of resamples for --se bootstrap", {"type": int, "metavar": "N"}),
    "n_jobs": ("the number of processes for --se bootstrap", {"type": int, "metavar": "N"}),
    "group": ("the column of groups", _COLUMN),
    "group_label": ("the groups to use, in order", _LIST),
    "group_equal": ("classes held equal across groups, such as loadings,intercepts", _LIST),
    "group_partial": ("parameters exempt from --group-equal, such as 'x3~1'", _LIST),
    "cluster": ("the column of clusters", _COLUMN),
    "sampling_weights": ("the column of sampling weights", _COLUMN),
    "seed": ("make random work repeatable", {"type": int, "metavar": "N"}),
}
MODEL_HELP = "a file in lavaan's syntax, or the syntax itself in quotes"
DATA_HELP = "a CSV file whose first line names the columns"


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    """Add `--growth` and the options of `mlsem.sem`, with `-` for `_`."""
    group = parser.add_argument_group("model and estimation")
    group.add_argument("--growth", action="store_true", help="use the defaults of a growth model")
    for name, (text, details) in _OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", help=text, **details)


def fit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that the user gave, as keyword arguments."""
    return {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}


def read_model(argument: str) -> Spec:
    """Parse a model's file, or the argument itself if it is syntax rather than a path."""
    if "~" in argument[1:] and not os.path.exists(argument):
        return Spec(argument)
    text = read_text(argument)
    try:
        return Spec(text)
    except SemError as error:
        raise SemError(f"In '{argument}': {error}") from None


def read_data(argument: str) -> pd.DataFrame:
    """Read a data file."""
    return read_table(argument)
