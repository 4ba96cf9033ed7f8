"""`mlsem efa`."""

import argparse
import warnings
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

import mlsem
from mlsem.cli.arguments import (
    DATA_HELP,
    Commands,
    add_command,
    add_file_options,
    given,
    names,
    read_cases,
)
from mlsem.cli.output import NOT_CONVERGED
from mlsem.errors import SemError, listing, warn
from mlsem.exploratory.choices import ROTATIONS
from mlsem.exploratory.extraction import most_factors
from mlsem.exploratory.factoring import SALIENT
from mlsem.report.efa import table_lines
from mlsem.report.output import save_figure, write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXTRACTION = ("method", "estimator")
_ROTATION = ("rotation", "normalize", "orthogonal", "epsilon", "gamma", "power", "starts", "seed")


def register(commands: Commands) -> None:
    """Add `mlsem efa`."""
    parser = add_command(
        commands,
        "efa",
        "choose a number of factors, extract and rotate them",
        "DATA",
        "items.csv",
        "items.csv -n 3 --rotation oblimin --se --syntax",
    )
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("data", metavar="DATA", help=DATA_HELP)
    add("-n", "--n-factors", "--factors", type=int, metavar="N", help="default: parallel analysis")
    add("--items", type=names, action="extend", metavar="A,B", help="default: all numeric columns")
    add("--ordered", type=names, nargs="?", const=True, metavar="A,B", help="ordinal items, or all")
    add("--missing", help="listwise (default), fiml, or pairwise for ordinal items")
    add("--method", help="ml, paf or minres; default: ML, or WLSMV for ordinal items")
    add("--estimator", help="such as MLR, for robust errors and a scaled test")
    add("--rotation", help=f"{listing(x for x in ROTATIONS if x != 'target')}; default: geomin")
    add("--normalize", action=switch, help="Kaiser's normalization")
    add("--orthogonal", action=switch, help="uncorrelated factors under geomin or oblimin")
    add("--epsilon", type=float, help="geomin's constant")
    add("--gamma", type=float, help="oblimin's weight")
    add("--power", type=float, help="promax's power")
    add("--starts", type=int, metavar="N", help="the number of random starts")
    add("--seed", type=int, metavar="N", help="the seed of the starts and the parallel analysis")
    add(
        "--cutoff", type=float, default=SALIENT, help="hide smaller loadings (default: %(default)s)"
    )
    add("--sort", action="store_true", help="group the items by factor")
    add("--se", action="store_true", help="show standard errors")
    add("--syntax", action="store_true", help="print the confirmatory model that follows")
    add("--scores", metavar="FILE", help="write regression scores as CSV, a line for each row")
    add("--plot", metavar="FILE", help="save the plot of the loadings")
    add("--scree", metavar="FILE", help="save the scree plot of the parallel analysis")
    add_file_options(parser, matrix=False)
    parser.set_defaults(run=_efa, format="text", show=None)


def _items(data: pd.DataFrame) -> list[str]:
    """Take the numeric columns. One with a stray text among its numbers stays, and is refused."""
    items, left = list[str](), list[str]()
    for name, column in data.items():
        numeric = pd.to_numeric(column.dropna(), errors="coerce").notna().mean() > 0.5
        counts_rows = str(name).lower() in ("", "id") and column.is_unique
        (items if numeric and not counts_rows else left).append(str(name))
    if left:
        warn(f"These columns are not taken as items: {listing(map(repr, left))}. See --items.")
    return items


def _count(items: dict[str, Any], arguments: argparse.Namespace) -> int:
    """Print the evidence on the number of factors, and return what parallel analysis suggests."""
    with warnings.catch_warnings():  # the parallel analysis's summary has the data's warnings
        warnings.simplefilter("ignore", mlsem.SemWarning)
        parallel = mlsem.parallel_analysis(**items, **given(arguments, "seed"))
        test = mlsem.bartlett_test(**items)
        most = max(1, min(parallel.n_factors + 2, most_factors(len(items["items"]))))
        table = mlsem.efa_table(**items, max_factors=most, **given(arguments, *_EXTRACTION))
        try:
            adequacy = f"{mlsem.kmo(**items).overall:.3f}"
        except SemError as error:
            adequacy = str(error)
    print(f"Sampling adequacy (KMO): {adequacy}")
    print(
        f"Bartlett's test: chisq({test['df']:.0f}) = {test['chisq']:.3f}, p = {test['pvalue']:.3f}"
    )
    print("", parallel.summary(), "", "Fit by number of factors:", "", sep="\n")
    print(*table_lines(table), "", sep="\n")
    if arguments.scree:
        save_figure(cast("Figure", parallel.plot().figure), arguments.scree)
    return min(parallel.n_factors, most)


def _efa(arguments: argparse.Namespace) -> int:
    data, n_factors = read_cases(arguments, arguments.items), arguments.n_factors
    items = {"data": data, "items": arguments.items or _items(data)}
    items |= given(arguments, "ordered", "missing")
    if n_factors is None or arguments.scree:
        suggested = _count(items, arguments)
        if n_factors is None and not (n_factors := suggested):
            raise SemError("Parallel analysis finds no factor. To extract some anyway, give -n.")
    result = mlsem.efa(n_factors=n_factors, **items, **given(arguments, *_EXTRACTION, *_ROTATION))
    print(result.summary(cutoff=arguments.cutoff, sort=arguments.sort, se=arguments.se))
    if arguments.syntax:
        print("\nConfirmatory Model:\n", result.to_syntax(arguments.cutoff), sep="\n")
    if arguments.scores:
        write_whole(arguments.scores, result.scores().to_csv(index_label="row"), (".csv",))
    if arguments.plot:
        save_figure(cast("Figure", result.plot(cutoff=arguments.cutoff).figure), arguments.plot)
    return 0 if result.converged else NOT_CONVERGED
