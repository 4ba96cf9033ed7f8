"""The options of a fit, declared once, and their checked and canonical form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from mlsem.arguments import choice, flag, several, whole_number
from mlsem.errors import SemError, kind_of

EQUALITY_CLASSES = (
    "loadings",
    "intercepts",
    "means",
    "thresholds",
    "regressions",
    "residuals",
    "residual.covariances",
    "lv.variances",
    "lv.covariances",
)

# What an estimator may support. "fixed_x" and "random_x" are the two values of `fixed_x`;
# "plain_errors" is `se="standard"`, and "observed" the observed information.
Feature = Literal[
    "continuous",
    "ordinal",
    "ranks",
    "fiml",
    "pairwise",
    "cluster",
    "sampling_weights",
    "sample_cov",
    "wishart",
    "fixed_x",
    "random_x",
    "plain_errors",
    "observed",
]


class Named(Protocol):
    """An estimator of the user's own: see docs/architecture.md."""

    @property
    def name(self) -> str:
        """What the summary calls it."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to complete a model and estimate it. None means that the default depends on the rest.

    Parameters
    ----------
    meanstructure : bool, optional
        Model the means too. On by default with `~1`, `sample_mean`, groups or FIML.
    std_lv : bool
        Scale each factor by fixing its (residual) variance to 1, not its first loading.
    orthogonal : bool
        Fix the automatic covariances among factors to 0.
    effect_coding : bool or {"loadings", "intercepts"}
        Make each factor's loadings average 1 and its indicators' intercepts sum to 0.
    fixed_x : bool, optional
        Take the moments of observed predictors as given, which is the default.
    information : {"expected", "observed"}, optional
        The information matrix behind the standard errors.
    likelihood : {"normal", "wishart"}
        "wishart" uses N - 1 where "normal" uses N, as LISREL, EQS and Amos do.
    group : str, optional
        The column that holds each row's group.
    group_label : sequence, optional
        The groups to use, in order. By default all, in order of first appearance.
    group_equal : str or sequence of str
        Classes of parameters to hold equal across groups, such as "loadings".
    group_partial : str or sequence of str
        Parameters exempt from `group_equal`, such as "x3 ~ 1".
    missing : {"listwise", "fiml", "ml.x", "pairwise"}
        Drop incomplete rows, or use all that was observed; "ml.x" keeps rows that lack a
        predictor, and "pairwise" is for ordinal items.
    estimator : str, optional
        "ML", or with robust errors and a scaled test "MLM", "MLMV" or "MLR". By least squares:
        "GLS", "WLS", "DWLS", "ULS", "WLSM", "ULSM", "ULSMV" or "WLSMV", which is the default for
        ordinal items.
    ordered : bool or sequence of str, optional
        The ordinal items, or True for all outcomes. Ordered pandas categoricals are ordinal
        unless this is False.
    parameterization : {"delta", "theta"}
        Whether a latent response's total or residual variance is fixed to 1.
    ranks : bool
        Fit the model to Spearman correlations, with errors and a test that allow for that.
    se : {"standard", "robust.sem", "robust.huber.white", "bootstrap", "none"}, optional
        The standard errors; by default the estimator's own.
    bootstrap : int, optional
        The number of resamples for `se="bootstrap"`; 1,000 by default.
    n_jobs : int, optional
        The number of processes for a bootstrap or a study; -1 for all cores.
    cluster : str, optional
        The column that holds each row's cluster, for cluster-robust errors and tests.
    sampling_weights : str, optional
        The column of sampling weights.
    seed : int, optional
        Makes random work repeatable.
    """

    meanstructure: bool | None = None
    std_lv: bool = False
    orthogonal: bool = False
    effect_coding: bool | str | Sequence[str] = False
    fixed_x: bool | None = None
    information: str | None = None
    likelihood: str = "normal"
    group: str | None = None
    group_label: Sequence[Any] | None = None
    group_equal: str | Sequence[str] = ()
    group_partial: str | Sequence[str] = ()
    missing: str = "listwise"
    estimator: str | Named | None = None
    ordered: bool | str | Sequence[str] | None = None
    parameterization: str = "delta"
    ranks: bool = False
    se: str | None = None
    bootstrap: int | None = None
    n_jobs: int | None = None
    cluster: str | None = None
    sampling_weights: str | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Settings:
    """Options after checking: every default is settled and every spelling canonical."""

    growth: bool
    meanstructure: bool
    std_lv: bool
    orthogonal: bool
    effect_coding: tuple[str, ...]
    fixed_x: bool
    wishart: bool
    group: str | None
    group_label: tuple[Any, ...] | None
    group_equal: tuple[str, ...]
    group_partial: tuple[str, ...]
    missing: str
    ordered: tuple[str, ...]
    theta: bool
    ranks: bool
    bootstrap: int
    cluster: str | None
    sampling_weights: str | None
    seed: int | None
    n_thresholds: Mapping[str, int] = field(default_factory=dict)  # once the data have been read
    binary_scales_differ: bool = False  # across groups, as in the scalar step of `invariance`
    zero_means: tuple[str, ...] = ()  # factors whose means equal intercepts do not free, likewise


_MISSING = {
    "listwise": "listwise",
    "pairwise": "pairwise",
    **dict.fromkeys(("fiml", "ml", "direct"), "fiml"),
    **dict.fromkeys(("ml.x", "fiml.x", "direct.x"), "ml.x"),
}


def _column(option: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise SemError(f"{option} must be the name of one column, not {kind_of(value)}.")
    return value


def _missing(options: Options) -> str:
    return _MISSING[choice("missing", options.missing, _MISSING)]


def _is_wishart(options: Options) -> bool:
    return choice("likelihood", options.likelihood, ("normal", "wishart")) == "wishart"


def requested_features(options: Options, ordinal: bool) -> dict[Feature, str]:
    """Return what these options ask of an estimator, each as a message would name it."""
    missing = _missing(options)
    wanted: dict[Feature, str] = {}
    if ordinal:
        wanted["ordinal"] = "ordinal items"
    else:
        wanted["continuous"] = "continuous variables"
    if missing != "listwise":
        wanted["pairwise" if missing == "pairwise" else "fiml"] = f"missing='{missing}'"
    if _is_wishart(options):
        wanted["wishart"] = "likelihood='wishart'"
    if _column("cluster", options.cluster):
        wanted["cluster"] = "cluster"
    if _column("sampling_weights", options.sampling_weights):
        wanted["sampling_weights"] = "sampling_weights"
    if flag("ranks", options.ranks):
        wanted["ranks"] = "ranks=True"
    return wanted


def resolve(
    options: Options,
    *,
    growth: bool,
    has_means: bool,
    grouped: bool,
    ordered: Sequence[str] = (),
    fixed_x: bool = True,
    resampled: bool = False,
) -> Settings:
    """Check the options and settle their defaults.

    `has_means` says whether the text or the input calls for a mean structure, and `ordered`
    names the ordinal outcomes. The estimator gives the default of `fixed_x`, and says whether its
    errors are `resampled`.
    """
    missing, wishart = _missing(options), _is_wishart(options)
    cluster = _column("cluster", options.cluster)
    weights = _column("sampling_weights", options.sampling_weights)
    parameterization = choice("parameterization", options.parameterization, ("delta", "theta"))
    if parameterization == "theta" and not ordered:
        raise SemError("parameterization is for ordinal items. Name them with ordered.")

    coded = ("loadings", "intercepts")
    if isinstance(options.effect_coding, Iterable):
        effect_coding = tuple(
            choice("effect_coding", x, coded) for x in several(options.effect_coding)
        )
    else:
        effect_coding = coded if flag("effect_coding", options.effect_coding) else ()
    std_lv = flag("std_lv", options.std_lv)
    if std_lv and "loadings" in effect_coding:
        raise SemError("std_lv and effect_coding each set the factors' scales. Choose one.")

    equal = tuple(choice("group_equal", x, EQUALITY_CLASSES) for x in several(options.group_equal))
    partial = several(options.group_partial)
    for name, value in (("group_equal", equal), ("group_label", options.group_label)):
        if several(value) and not grouped:
            raise SemError(f"{name} needs groups: name their column with the group option.")
    if partial and not equal:
        raise SemError("group_partial lists exceptions to group_equal, which is not set.")

    needs_means = growth or missing != "listwise" or bool({"intercepts", "means"} & set(equal))
    needs_means |= bool(ordered) or effect_coding == ("intercepts",)
    default_means = (
        needs_means or has_means or ((grouped or cluster is not None) and not options.ranks)
    )
    meanstructure = flag("meanstructure", options.meanstructure, default_means)
    if needs_means and not meanstructure:
        raise SemError(
            "meanstructure=False does not go with growth models, FIML, ordinal items, or options "
            "on intercepts or means. Leave it out, and with sample_cov give sample_mean."
        )
    if meanstructure and options.ranks:
        raise SemError(
            "ranks=True does not go with a mean structure: all ranks have one mean. Leave out "
            "ranks, or the intercepts and meanstructure."
        )
    if "residuals" in equal and ordered and parameterization == "delta":
        raise SemError("To hold ordinal items' residuals equal, set parameterization='theta'.")
    if "thresholds" in equal and not ordered:
        raise SemError("Only ordinal items have thresholds to hold equal. Name them with ordered.")
    for name in ("bootstrap", "n_jobs"):
        if getattr(options, name) is not None and not resampled:
            raise SemError(f"The option {name} needs se='bootstrap'.")
    draws = 1000 if options.bootstrap is None else whole_number("bootstrap", options.bootstrap, 2)
    return Settings(
        growth=growth,
        meanstructure=meanstructure,
        std_lv=std_lv,
        orthogonal=flag("orthogonal", options.orthogonal),
        effect_coding=effect_coding,
        fixed_x=flag("fixed_x", options.fixed_x, fixed_x),
        wishart=wishart,
        group=_column("group", options.group),
        group_label=several(options.group_label) or None,
        group_equal=equal,
        group_partial=partial,
        missing=missing,
        ordered=tuple(ordered),
        theta=parameterization == "theta",
        ranks=bool(options.ranks),
        bootstrap=draws,
        cluster=cluster,
        sampling_weights=weights,
        seed=None if options.seed is None else whole_number("seed", options.seed, 0),
    )
