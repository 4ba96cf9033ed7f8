"""The fits whose lavaan figures are in lavaan.json, all of the bundled data.

`python -m tests.recorded.cases` records them again, through the R script benchmarks/lavaan.R.
"""

import json
from pathlib import Path

import mlsem
from benchmarks.lavaan import Job, run_lavaan
from benchmarks.models import DEMOCRACY
from tests.examples import ITEMS, M, holzinger, incomplete, mixed

FILE = Path(__file__).with_name("lavaan.json")
USUAL = ("estimates", "fit_measures")
ALL = (*USUAL, "standardized", "modindices", "rsquare", "residuals")
TIED = "f =~ x1 + a*x2 + a*x3; g =~ x4 + b*x5 + b*x6; h =~ x7 + x8 + x9"
MIMIC = f"{M}; f + g ~ ageyr + sex"
SMALL = "g =~ x4 + x5 + x6 + x1"
GROWTH = "i =~ 1*x4 + 1*x5 + 1*x6 + 1*x7; s =~ 0*x4 + 1*x5 + 2*x6 + NA*x7"
METRIC = {"group": "school", "group_equal": ["loadings"]}
SCALAR = {"group": "school", "group_equal": ["loadings", "intercepts"]}
ORDINAL = {"ordered": ITEMS[:6]}
# Where docs/differences.md explains why we differ.
GFI = ("gfi:", "gfi_ci")
LISREL = ("gfi_lisrel", "agfi_lisrel", "pgfi")  # with gaps; in docs/differences.md


def cases():
    """Map each name to its job, the reports to record, and the figures to pass over."""
    hs, gaps, cut, democracy = (
        holzinger(),
        incomplete(),
        mixed(),
        mlsem.datasets.political_democracy(),
    )
    weighted = hs.assign(w=cut.w, team=cut.team)

    def case(model, data, reports=USUAL, skip=(), nested=None, function="sem", **options):
        restricted = nested and Job("", nested[0], data, options | nested[1])
        return Job("", model, data, options, function, restricted), reports, skip

    return {
        "cfa": case(M, hs, ALL, nested=(M, {"orthogonal": True})),
        "democracy": case(DEMOCRACY, democracy, ALL),
        "tied": case(TIED, hs, (*USUAL, "score_test")),
        "std_lv": case(M, hs, std_lv=True),
        "effect_coding": case(M, hs, effect_coding=True, meanstructure=True),
        "second_order": case(f"{M}; G =~ f + g + h", hs, (*USUAL, "standardized")),
        "single_indicator": case("f =~ x1 + x2 + x3; r =~ x4; r ~ f", hs),
        "mimic": case(MIMIC, hs, (*USUAL, "residuals"), GFI),
        "random_x": case(MIMIC, hs, fixed_x=False, meanstructure=True),
        "path": case("x4 ~ a*x1 + ageyr; x6 ~ b*x4 + x1; x9 ~ x4; ab := a*b", hs, ALL, GFI),
        "loop": case("x1 ~ x4 + x2 + x3; x4 ~ x1 + x5 + x6; x1 ~~ x4", hs, skip=GFI),
        "growth": case(GROWTH, hs, skip=(*GFI, "rfi"), function="growth"),
        "observed": case(M, hs, information="observed"),
        "wishart": case(M, hs, likelihood="wishart"),
        "nonlinear": case("f =~ x1 + a*x2 + b*x3 + c*x4; a == b^2; d := a*c", hs, skip=GFI),
        "inequalities": case("f =~ x1 + a*x2 + b*x3 + c*x4; a > 0.9; b + c < 1.2", hs, skip=GFI),
        "metric": case(M, hs, (*USUAL, "score_test"), nested=(M, SCALAR), **METRIC),
        "partial": case(M, hs, skip=GFI, group_partial=["x3~1"], **SCALAR),
        "vectors": case("f =~ x1 + c(0.5, NA)*x2 + c(a, b)*x3; d := a - b", hs, group="sex"),
        "fiml": case(M, gaps, (*USUAL, "standardized", "modindices"), LISREL, missing="fiml"),
        "fiml_groups": case(SMALL, gaps, skip=LISREL, missing="fiml", **METRIC),
        "fiml_mlr": case(MIMIC, gaps, skip=LISREL, missing="fiml", estimator="MLR"),
        "ml_x": case("f =~ x1 + x2 + x3; f ~ x4 + x5", gaps, ("estimates",), missing="ml.x"),
        "mlm": case(M, hs, (*USUAL, "residuals"), nested=(TIED, {}), estimator="MLM"),
        "mlmv": case(M, hs, nested=(TIED, {}), estimator="MLMV"),
        "mlr": case(MIMIC, hs, skip=GFI, nested=(f"{MIMIC}; f ~~ 0*g", {}), estimator="MLR"),
        "cluster": case(SMALL, weighted, cluster="team"),
        "weights": case(SMALL, weighted, sampling_weights="w"),
        "wlsmv": case(SMALL, cut, ALL, nested=(f"{SMALL}; g =~ 1*x5", {}), ordered=True),
        "mixed_theta": case(
            M, cut, ("estimates", "standardized"), parameterization="theta", **ORDINAL
        ),
        "covariates": case(f"{SMALL}; g ~ ageyr + sex", cut, (*USUAL, "standardized"), **ORDINAL),
        "pairwise": case(SMALL, cut.mask(gaps.isna()), missing="pairwise", ordered=True),
        "thresholds": case(
            SMALL, cut, ordered=True, group="sex", group_equal=["thresholds", "loadings"]
        ),
        "ordinal_partial": case(
            SMALL,
            cut,
            ordered=True,
            parameterization="theta",
            group="school",
            group_equal=["thresholds", "loadings", "intercepts", "residuals"],
            group_partial=["x5~1", "x6~~x6"],
        ),
        "groups_random_x": case(
            "x1 ~ x7 + x8",
            hs,
            skip=GFI,
            fixed_x=False,
            group="school",
            group_equal=["intercepts", "residuals", "residual.covariances"],
        ),
        "ulsmv": case(SMALL, cut, ordered=True, estimator="ULSMV"),
        "dwls": case(SMALL, cut, ordered=True, estimator="DWLS"),
        "gls": case(SMALL, hs, ALL, estimator="GLS"),
        "wls": case(SMALL, hs, estimator="WLS"),
        "uls": case(SMALL, hs, estimator="ULS"),
    }


def _trimmed(value):
    """Keep only what the tests compare."""
    unused = {
        "z",
        "pvalue",
        "ci.lower",
        "ci.upper",
        "block",
        "label",
        "std.nox",
        "sepc.lv",
        "sepc.nox",
    }
    if isinstance(value, dict):
        dropped = unused if "lhs" in value else {"seconds"}
        return {name: _trimmed(x) for name, x in value.items() if name not in dropped}
    if isinstance(value, list):
        return [_trimmed(x) for x in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value


if __name__ == "__main__":
    answers = {name: run_lavaan([job], reports)[0] for name, (job, reports, _) in cases().items()}
    lines = [
        f'"{name}": {json.dumps(_trimmed(x), separators=(",", ":"))}' for name, x in answers.items()
    ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
