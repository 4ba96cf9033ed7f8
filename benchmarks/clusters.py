"""How often the tests of clustered data reject true and false models, by seeded simulation."""

import warnings
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import mlsem
from mlsem.estimators.clustered import cluster_test
from mlsem.estimators.eigenvalues import block_averages, weighted_tail
from mlsem.inference.lrt import compare

_REPLICATIONS = 1000
_CROSS_LOADING = 0.3  # of x2 on the second factor, in the samples that show power


class Design(NamedTuple):
    """Three factors with `items` each, and the `icc` of every factor and residual."""

    clusters: int
    icc: float = 0.2
    size: int = 25
    items: int = 3
    twist: str = ""

    def draw(self, rng: np.random.Generator, cross_loading: float) -> pd.DataFrame:
        """Draw a sample."""
        sizes = np.full(self.clusters, self.size)
        if self.twist == "lognormal sizes":
            sizes = np.ceil(sizes * rng.lognormal(-0.5, 1, self.clusters)).astype(int)
        cluster, p = np.arange(self.clusters).repeat(sizes), 3 * self.items

        def noise(*shape: int) -> Any:
            skewed = self.twist == "skewed"
            return (rng.chisquare(4, shape) - 4) / 8**0.5 if skewed else rng.normal(size=shape)

        def clustered(width: int, icc: Any) -> Any:
            between = noise(self.clusters, width)[cluster]
            return np.sqrt(icc) * between + np.sqrt(1 - icc) * noise(len(cluster), width)

        factors = clustered(3, self.icc) @ np.linalg.cholesky(0.7 * np.eye(3) + 0.3).T
        shares = np.resize([0, 0.5, 2.5], p) if self.twist == "unequal ICCs" else 1
        values = 0.7 * factors.repeat(self.items, 1) + 0.51**0.5 * clustered(p, self.icc * shares)
        values[:, 1] += cross_loading * factors[:, 1]
        if self.twist == "FIML, MAR":
            chance = special.expit(1.5 * values[:, :1] - 1.5)
            values[:, 1::2][rng.random(values[:, 1::2].shape) < chance] = np.nan
        group = (cluster if self.twist == "2 groups of clusters" else np.arange(len(cluster))) % 2
        data = pd.DataFrame(values, columns=[f"x{j + 1}" for j in range(p)])
        return data.assign(cluster=cluster, group=group, z=noise(self.clusters)[cluster])

    def fit(self, data: pd.DataFrame, extra: str = "", **options: Any) -> Any:
        """Fit the three factors, with `extra` statements."""
        names = np.arange(1, 3 * self.items + 1).reshape(3, -1)
        lines = [f"f{k} =~ " + " + ".join(f"x{j}" for j in x) for k, x in enumerate(names, 1)]
        if self.twist == "cluster covariate":
            lines.append("f1 + f2 + f3 ~ z")
        if self.twist == "FIML, MAR":
            options["missing"] = "fiml"
        if "groups" in self.twist:
            options["group"] = "group"
        return mlsem.cfa("\n".join([*lines, extra]), data, cluster="cluster", **options).fitted


_DESIGNS = [
    *(Design(clusters) for clusters in (10, 20, 40, 100)),
    Design(20, icc=0.05),
    Design(20, icc=0.5),
    Design(20, size=100),
    Design(20, items=6),
    *(
        Design(20, twist=twist)
        for twist in ("unequal ICCs", "lognormal sizes", "skewed", "FIML, MAR", "cluster covariate")
    ),
    Design(20, twist="2 groups in each cluster"),
    Design(40, twist="2 groups of clusters"),
]


def _pvalues(design: Design, data: pd.DataFrame) -> dict[str, float]:
    fit = design.fit(data)
    if not fit.testable:
        return {}
    statistic, eigenvalues, _ = test = cluster_test(fit)
    found = {"MLR": fit.test.pvalue, "pvalue_cluster": test.pvalue}
    for name, blocks in {"SB": 1, "EBA2": 2, "EBA4": 4, "all": fit.df}.items():
        found[name] = weighted_tail(statistic, block_averages(eigenvalues, blocks))
    for name, extra in {"one": "f2 =~ x2", "three": "f2 =~ x2 + x9; f3 =~ x2"}.items():
        if (general := design.fit(data, extra)).testable:
            (difference,) = compare({"fit": fit, "general": general}, False).differences
            found[f"lrt, {name}"] = difference.pvalue
            found[f"lrt, {name}: pvalue_cluster"] = cluster_test(fit, general).pvalue
    return found


def clusters() -> None:
    """Print the percentage of rejections at the 5% level, and the power of `pvalue_cluster`."""
    warnings.simplefilter("ignore", mlsem.SemWarning)
    for number, design in enumerate(_DESIGNS):
        rng, rejected = np.random.default_rng(number), defaultdict(list)
        for _ in range(_REPLICATIONS):
            for name, pvalue in _pvalues(design, design.draw(rng, 0)).items():
                rejected[name].append(pvalue < 0.05)
        for _ in range(_REPLICATIONS // 2):
            if (fit := design.fit(design.draw(rng, _CROSS_LOADING))).testable:
                rejected["power"].append(cluster_test(fit).pvalue < 0.05)
        if not number:
            print("| Clusters | ICC | Size | Items | Data |", " | ".join(rejected), "|")
            print("|--:|--:|--:|--:|---|" + "--:|" * len(rejected))
            columns = list(rejected)
        rates = [f"{100 * np.mean(rejected[name]):.1f}" for name in columns]
        print(
            "|",
            " | ".join([*map(str, design._replace(items=3 * design.items)), *rates]),
            "|",
            flush=True,
        )
