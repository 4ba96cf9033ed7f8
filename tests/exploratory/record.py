"""The cases that R answers. To record them again: python -m tests.exploratory.record."""

import json
import tempfile
from pathlib import Path

import numpy as np

import mlsem

ANSWERS = Path(__file__).with_name("recorded.json")
ITEMS = [f"x{i}" for i in range(1, 10)]
THREE = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9"
BIFACTOR = "G =~ x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9"


def data(kind="plain"):
    """Holzinger and Swineford's data: as they are, with cells blanked, or cut into categories."""
    frame = mlsem.datasets.holzinger()[[*ITEMS, "school", "ageyr", "sex"]]
    if kind == "gaps":
        frame[ITEMS] = frame[ITEMS].mask(np.random.default_rng(1).random((301, 9)) < 0.12)
    for name in {"ordinal": ITEMS, "mixed": ITEMS[:5]}.get(kind, ()):
        z = (frame[name] - frame[name].mean()) / frame[name].std()
        frame[name] = 1 + np.digitize(z, [-0.9, 0.1, 0.8])
    return frame


def efa(ours, theirs, kind="by_lavaan", rows="plain", n_factors=3):
    return {"kind": kind, "data": rows, "n_factors": n_factors, "ours": ours, "options": theirs}


def fit(kind, model, rows="plain", function="sem", methods=("regression", "Bartlett"), **more):
    extra = {name: more.pop(name) for name in ("higher", "htmt") if name in more}
    case = {"kind": kind, "data": rows, "model": model, "function": function, "options": more}
    return case | extra | {"methods": methods}


CASES = {
    "geomin": efa({}, {}),
    "two factors": efa({}, {}, n_factors=2),
    "one factor": efa({}, {}, n_factors=1),
    "oblimin": efa({"rotation": "oblimin"}, {"rotation": "oblimin"}),
    "kaiser varimax": efa({"rotation": "varimax"}, {"rotation": "varimax"}),
    "orthogonal geomin": efa(
        {"orthogonal": True, "epsilon": 0.01},
        {"rotation.args": {"orthogonal": True, "geomin.epsilon": 0.01}},
    ),
    "fiml": efa({"missing": "fiml"}, {"missing": "ml"}, rows="gaps"),
    "mlr": efa({"estimator": "MLR"}, {"estimator": "MLR"}),
    "wlsmv": efa({"ordered": True}, {"ordered": True}, rows="ordinal"),
    "minres": efa({"method": "minres", "rotation": "oblimin"}, {"fm": "uls"}, "by_psych"),
    "polychoric paf": efa(
        {"method": "paf", "rotation": "oblimin", "ordered": True},
        {"fm": "pa", "cor": "poly", "correct": 0},
        "by_psych",
        "ordinal",
    ),
    "scores": fit("scores", THREE + "; x1 ~~ x4"),
    "second-order scores": fit("scores", THREE + "; G =~ f + g + h"),
    "bifactor scores": fit("scores", BIFACTOR, orthogonal=True, std_lv=True),
    "covariate scores": fit("scores", "f =~ x1+x2+x3; g =~ x4+x5+x6; f + g ~ ageyr + sex"),
    "fiml scores": fit("scores", THREE, "gaps", missing="fiml"),
    "group scores": fit("scores", THREE, group="school", group_equal=["loadings", "intercepts"]),
    "single-indicator scores": fit("scores", "f =~ x1 + x2 + x3; g =~ x4"),
    "ordinal scores": fit("scores", THREE, "ordinal", methods=("EBM", "ML"), ordered=True),
    "mixed scores": fit(
        "scores",
        "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; g ~ f",
        "mixed",
        methods=("EBM",),
        ordered=ITEMS[:5],
        parameterization="theta",
    ),
    "reliability": fit("coefficients", THREE, htmt=True),
    "cross-loading reliability": fit("coefficients", THREE + "; f =~ x9; x2 ~~ x3"),
    "second-order reliability": fit("coefficients", THREE + "; G =~ f + g + h", higher="G"),
    "bifactor reliability": fit("coefficients", BIFACTOR, orthogonal=True, std_lv=True),
    "fiml reliability": fit("coefficients", THREE, "gaps", missing="fiml"),
    "ordinal reliability": fit("coefficients", THREE, "ordinal", ordered=True),
    "ordinal second-order reliability": fit(
        "coefficients", THREE + "; G =~ f + g + h", "ordinal", ordered=True, higher="G"
    ),
}


def main():
    from benchmarks.lavaan import run_r

    with tempfile.TemporaryDirectory() as folder:
        request = {}
        for i, (name, case) in enumerate(CASES.items()):
            frame = data(case["data"])
            (frame if "model" in case else frame[ITEMS]).to_csv(f"{folder}/{i}.csv", index=False)
            options = {key.replace("_", "."): value for key, value in case["options"].items()}
            request[name] = case | {"path": f"{folder}/{i}.csv", "options": options}
        answers = run_r("scales_recorded.R", request)
    lines = [f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
