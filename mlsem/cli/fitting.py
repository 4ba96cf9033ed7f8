"""`mlsem fit`, `mlsem lrt` and `mlsem demo`."""

import argparse

import pandas as pd

import mlsem
from mlsem.cli.arguments import (
    DATA_HELP,
    MODEL_HELP,
    Commands,
    add_fit_options,
    fit_options,
    read_data,
    read_model,
)

_DEMO = """\
visual  =~ x1 + x2 + x3
textual =~ x4 + x5 + x6
speed   =~ x7 + x8 + x9
"""
NOT_CONVERGED = 3


def register(commands: Commands) -> None:
    """Add the subcommands."""
    parser = commands.add_parser("demo", help="fit and test the Holzinger-Swineford model")
    parser.set_defaults(run=_demo)

    parser = commands.add_parser("fit", help="fit a model and print its summary")
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--ci", action="store_true", help="show 95%% intervals")
    parser.add_argument("--rsquare", action="store_true", help="show R-squared")
    parser.add_argument("--modindices", type=int, metavar="N", help="show the N largest indices")
    add_fit_options(parser)
    parser.set_defaults(run=_fit)

    parser = commands.add_parser("lrt", help="test nested models against each other")
    parser.add_argument("models", metavar="MODEL", nargs="+", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--no-check-nesting", action="store_true", help="skip the check of nesting")
    add_fit_options(parser)
    parser.set_defaults(run=_lrt)


def _fitted(spec: mlsem.Spec, data: pd.DataFrame, arguments: argparse.Namespace) -> mlsem.Fit:
    return (mlsem.growth if arguments.growth else mlsem.sem)(spec, data, **fit_options(arguments))


def _demo(_: argparse.Namespace) -> None:
    data = mlsem.datasets.holzinger()
    fit = mlsem.cfa(_DEMO, data)
    print("Three abilities of 301 children (Holzinger and Swineford 1939):", _DEMO, sep="\n\n")
    print(fit.summary(), "Are the three abilities uncorrelated?", sep="\n\n", end="\n\n")
    print(mlsem.lrt(correlated=fit, orthogonal=mlsem.cfa(_DEMO, data, orthogonal=True)))


def _fit(arguments: argparse.Namespace) -> int:
    fit = _fitted(read_model(arguments.model), read_data(arguments.data), arguments)
    print(fit.summary(ci=arguments.ci, rsquare=arguments.rsquare))
    if arguments.modindices and fit.converged:
        largest = fit.modindices().head(arguments.modindices)
        print("\nModification Indices:\n", largest.round(3).to_string(index=False), sep="\n")
    return 0 if fit.converged else NOT_CONVERGED


def _lrt(arguments: argparse.Namespace) -> None:
    specs, data = [read_model(model) for model in arguments.models], read_data(arguments.data)
    fits = {}
    for i, (name, spec) in enumerate(zip(arguments.models, specs, strict=True), 1):
        is_file = name != spec.text and arguments.models.count(name) == 1
        fits[name if is_file else f"Model {i}"] = _fitted(spec, data, arguments)
    print(mlsem.lrt(fits, check_nesting=not arguments.no_check_nesting))
