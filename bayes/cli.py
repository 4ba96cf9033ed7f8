"""The subcommands that `bayes` adds to `mlsem`."""

import argparse
from pathlib import Path
from typing import Any

import mlsem
from bayes import api
from bayes.comparison import Comparison, compare
from mlsem.cli.arguments import (
    DATA_HELP,
    MODEL_HELP,
    Commands,
    add_fit_options,
    fit_options,
    read_data,
    read_model,
)

NOT_CONVERGED = 3
_ERRORS_ONLY = ("estimator", "se", "information", "bootstrap", "n_jobs")  # they leave the MLE as is


def register(commands: Commands) -> None:
    """Add `mlsem compare`."""
    parser = commands.add_parser("compare", help="set a model's MLE beside its posterior")
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--standardized", action="store_true", help="compare standardized values")
    parser.add_argument("--plots", metavar="FOLDER", type=Path, help="save the plots there")
    parser.add_argument("--save", metavar="FILE", help="save the draws as NetCDF")
    group = parser.add_argument_group("posterior")
    group.add_argument(
        "--priors",
        action="append",
        metavar="CLASS=PRIOR",
        help="'blavaan', or one class's prior such as 'loading=normal(1, 1)'; may be repeated",
    )
    group.add_argument("--chains", type=int, default=4, metavar="N", help="default: 4")
    group.add_argument("--draws", type=int, metavar="N", help="in each chain (default: as needed)")
    group.add_argument("--target-accept", type=float, metavar="P", help="default: 0.8 or as needed")
    add_fit_options(parser)
    parser.set_defaults(run=_compare)


def _priors(words: list[str] | None) -> str | dict[str, str] | None:
    if words is None or (len(words) == 1 and "=" not in words[0]):
        return words[0] if words else None
    if not all("=" in word for word in words):
        raise mlsem.SemError("Give --priors once as 'blavaan', or each time as CLASS=PRIOR.")
    return {name.strip(): prior for name, _, prior in (word.partition("=") for word in words)}


def _compare(arguments: argparse.Namespace) -> int:
    spec, data, options = (
        read_model(arguments.model),
        read_data(arguments.data),
        fit_options(arguments),
    )
    fit = (mlsem.growth if arguments.growth else mlsem.sem)(spec, data, **options)
    posterior = (api.growth if arguments.growth else api.sem)(
        spec,
        data,
        priors=_priors(arguments.priors),
        chains=arguments.chains,
        draws=arguments.draws,
        target_accept=arguments.target_accept,
        **{name: value for name, value in options.items() if name not in _ERRORS_ONLY},
    )
    comparison = compare(fit, posterior, arguments.standardized)
    print(comparison.summary())
    try:
        if arguments.save:
            posterior.idata.to_netcdf(arguments.save)
        if arguments.plots:
            _save_plots(comparison, arguments.plots)
    except OSError as error:
        raise mlsem.SemError(f"The results could not be saved: {error}") from None
    return 0 if fit.converged and posterior.converged else NOT_CONVERGED


def _save_plots(comparison: Comparison, folder: Path) -> None:
    """Name files by number, since a group's or a factor's name may not suit a path."""
    from matplotlib import pyplot

    posterior = comparison.posterior
    folder.mkdir(parents=True, exist_ok=True)

    def save(name: str, plot: Any) -> None:
        plot.figure.savefig(folder / f"{name}.png", dpi=120)
        pyplot.close(plot.figure)

    save("densities", comparison.plot())
    save("intervals", comparison.plot_intervals())
    for i, label in enumerate(posterior.record.model.sample.labels, 1):
        ending = "" if label is None else f"_group{i}"
        save(f"predictive{ending}", posterior.plot_predictive(group=label))
        save(f"residuals{ending}", posterior.plot_residuals(label))
    for i, factor in enumerate(posterior.spec.latent, 1):
        save(f"scores_factor{i}", posterior.plot_scores(factor))
