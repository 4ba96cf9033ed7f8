"""Models and simulated data for the benchmarks."""

import numpy as np
import pandas as pd

HOLZINGER = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
DEMOCRACY = """
ind60 =~ x1 + x2 + x3
dem60 =~ y1 + y2 + y3 + y4
dem65 =~ y5 + y6 + y7 + y8
dem60 ~ ind60
dem65 ~ ind60 + dem60
y1 ~~ y5
y2 ~~ y4 + y6
y3 ~~ y7
y4 ~~ y8
y6 ~~ y8
"""
GROWTH = """
i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4
s =~ 0*t1 + 1*t2 + 2*t3 + 3*t4
i + s ~ x1 + x2
t1 ~ c1; t2 ~ c2; t3 ~ c3; t4 ~ c4
"""
PATH = """
x4 ~ a*x1 + x2 + ageyr
x5 ~ x4 + x3
x6 ~ b*x4 + x5 + c*x1
x9 ~ x6 + x7 + x1
indirect := a*b
total := c + indirect
"""
LIFE_CFA = """
SUP_Parents =~ sup_parents_p1 + sup_parents_p2 + sup_parents_p3
SUP_Friends =~ sup_friends_p1 + sup_friends_p2 + sup_friends_p3
SE_Academic =~ se_acad_p1 + se_acad_p2 + se_acad_p3
SE_Social =~ se_social_p1 + se_social_p2 + se_social_p3
LS =~ ls_p1 + ls_p2 + ls_p3
"""
LIFE_SEM = f"""{LIFE_CFA}
SE_Academic + SE_Social ~ SUP_Parents + SUP_Friends
LS ~ SE_Academic + SE_Social + SUP_Parents + SUP_Friends
SE_Academic ~~ SE_Social
"""
BFI = "\n".join(f"{x} =~ " + " + ".join(f"{x}{i}" for i in range(1, 6)) for x in "ACENO")


def factor_model(n_factors: int, n_items: int, n: int, seed: int = 1) -> tuple[str, pd.DataFrame]:
    """Simulate `n_items` items for each factor, with small cross-loadings that the model omits."""
    rng, p = np.random.default_rng(seed), n_factors * n_items
    loadings = np.kron(np.eye(n_factors), np.ones(n_items)) * rng.uniform(0.5, 0.9, p)
    loadings += rng.normal(0, 0.1 / np.sqrt(n_factors), loadings.shape)
    factors = 0.8 * rng.normal(size=(n, n_factors)) + 0.55 * rng.normal(size=(n, 1))
    values = factors @ loadings + rng.normal(size=(n, p)) * rng.uniform(0.5, 0.9, p) + 3
    names = np.array([f"y{j + 1}" for j in range(p)])
    lines = [f"f{f + 1} =~ {' + '.join(row)}" for f, row in enumerate(names.reshape(n_factors, -1))]
    return "\n".join(lines), pd.DataFrame(values, columns=names)


def growth_data(n: int = 400, seed: int = 1) -> pd.DataFrame:
    """Simulate four waves, two predictors of growth and a covariate at each wave."""
    rng = np.random.default_rng(seed)
    x, c = rng.normal(size=(n, 2)), rng.normal(size=(n, 4))
    factors = [0.6, 1.0] + x @ [[0.6, 0.25], [0.6, 0.5]] + rng.normal(size=(n, 2)) * [1, 0.5]
    waves = factors @ [np.ones(4), np.arange(4)] + 0.25 * c + 0.75 * rng.normal(size=(n, 4))
    names = ["t1", "t2", "t3", "t4", "x1", "x2", "c1", "c2", "c3", "c4"]
    return pd.DataFrame(np.hstack([waves, x, c]), columns=names)


def with_gaps(data: pd.DataFrame, share: float, seed: int = 1) -> pd.DataFrame:
    """Blank this share of the cells, at random."""
    return data.mask(np.random.default_rng(seed).random(data.shape) < share)


def mediation(n_factors: int, n_items: int) -> tuple[str, str, str]:
    """Write a population with a chain of factors and two covariates, its SEM, and its CFA."""
    names = np.array([f"y{j + 1}" for j in range(n_factors * n_items)]).reshape(n_factors, -1)
    loadings = np.random.default_rng(7).uniform(0.7, 1.4, names.shape).round(2)
    population = [
        f"f{f + 1} =~ " + " + ".join(f"{x}*{name}" for x, name in zip(*each, strict=True))
        for f, each in enumerate(zip(loadings, names, strict=True))
    ]
    population += ["f1 ~ .4*x1 + .2*x2", "f3 ~ .1*f1", "x1 ~~ .3*x2"]
    population += [f"f{f + 1} ~ .35*f{f}" for f in range(1, n_factors)]
    cfa = [f"f{f + 1} =~ {' + '.join(row)}" for f, row in enumerate(names)]
    paths = ["f1 ~ x1 + x2", "f2 ~ a*f1", "f3 ~ b*f2 + f1", "ab := a*b"]
    paths += [f"f{f + 1} ~ f{f}" for f in range(3, n_factors)]
    return "\n".join(population), "\n".join(cfa + paths), "\n".join(cfa)
