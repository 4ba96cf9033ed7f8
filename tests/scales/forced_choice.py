"""A Thurstonian model of triplets (Brown and Maydeu-Olivares 2011), and rows drawn from it."""

from itertools import combinations

import numpy as np
import pandas as pd

LOADINGS = np.array([[1, 0.8, 1.2], [-0.9, 1.1, 0.8], [1.2, 0.9, -1], [0.8, -1.1, 1]])
PAIRS = [(block, i, j) for block in range(4) for i, j in combinations(range(3), 2)]
NAMES = [f"y{block}{i}{j}" for block, i, j in PAIRS]


def model():
    """Each comparison is the difference of two utilities, so a block's three have rank two."""
    lines = [f"t{i} ~~ 1*t{i}" for i in range(3)]
    for b, i, j in PAIRS:
        y = f"y{b}{i}{j}"
        lines += [f"t{i} =~ NA*{y} + start({LOADINGS[b, i]})*{y} + p{b}{i}*{y}"]
        lines += [f"t{j} =~ NA*{y} + start({-LOADINGS[b, j]})*{y} + n{b}{j}*{y}"]
        lines += [f"{y} ~~ 2*{y}"]
    for b in range(4):
        lines += [f"y{b}01 ~~ 1*y{b}02 + -1*y{b}12", f"y{b}02 ~~ 1*y{b}12", f"p{b}1 == -n{b}1"]
    return "\n".join(lines)


def rows(graded=False):
    """Draw binary choices or, if `graded`, rounded preferences."""
    rng = np.random.default_rng(3)
    traits = rng.multivariate_normal(np.zeros(3), 0.7 * np.eye(3) + 0.3, 600, method="cholesky")
    utility = traits[:, None] * LOADINGS + rng.normal(size=(600, 4, 3))
    gaps = np.column_stack([utility[:, b, i] - utility[:, b, j] for b, i, j in PAIRS])
    data = pd.DataFrame(np.round(gaps) if graded else 1.0 * (gaps > 0), columns=NAMES)
    return data.assign(half=data.index % 2)
