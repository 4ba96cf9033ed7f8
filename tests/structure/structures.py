"""Strategies for small models with values, and the textbook's answers for them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st

from mlsem.prepare import Request, prepare
from mlsem.structure.implied import Implied

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
# The kernel marks what is undefined with NaN; only the public functions silence NumPy about it.
allows_nan = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def prepared(text, data, **options):
    """The one way in which these tests reach a model, and its layout."""
    return prepare(Request(text, data, **options))[0]


@dataclass
class Structure:
    """A model's text, its options, and a value for each row of its table."""

    text: str
    options: dict
    values: np.ndarray = field(init=False, default=None)

    @cached_property
    def model(self):
        names = [f"y{i}" for i in range(1, 6)] + ["z1", "z2"]
        data = pd.DataFrame(np.random.default_rng(0).normal(3, 1, (60, 7)), columns=names)
        for k, name in enumerate(self.options.get("ordered", ())):
            data[name] = pd.qcut(data[name], 2 + k, labels=False)
        return prepared(self.text, data, **self.options)

    @property
    def layout(self):
        return self.model.layout_of(0)

    @property
    def rows(self):
        return self.model.table.rows

    def implied(self, values=None, centre=None):
        return Implied(self.layout, self.values if values is None else values, centre)


def subsets(items, least=0, most=3):
    items = list(items)
    if not items:
        return st.just([])
    return st.lists(st.sampled_from(items), min_size=least, max_size=most, unique=True)


def numbers(low, high, size):
    """Arrays of hundredths, which shrink to round numbers."""
    count = int(np.prod(size))
    hundredths = st.integers(round(100 * low), round(100 * high))
    drawn = st.lists(hundredths, min_size=count, max_size=count)
    return drawn.map(lambda x: np.reshape(x, size) / 100)


@st.composite
def structures(draw, ordinal=False):
    """Draw factors, paths that may form loops, covariates, covariances, means and labels."""
    observed = [f"y{i + 1}" for i in range(draw(st.integers(2, 5)))]
    factors = [f"f{i + 1}" for i in range(draw(st.integers(1 if ordinal else 0, 3)))]
    loadings = []
    for k, factor in enumerate(factors):  # a later factor may be of a higher order
        loadings += [(factor, x) for x in draw(subsets(observed + factors[:k], least=1))]
    indicators = sorted({x for _, x in loadings if x in observed})
    ordered = draw(subsets(indicators, least=1)) if ordinal else []
    modelled = observed + factors
    pairs = [(y, x) for y, x in permutations(modelled, 2) if (x, y) not in loadings]
    paths = draw(subsets(pairs, most=4)) + draw(subsets(product(modelled, ["z1", "z2"])))
    label = st.sampled_from(["", "", "a*", "b*"])
    lines = [f"{factor} =~ {x}" for factor, x in loadings]
    lines += [f"{y} ~ {draw(label)}{x}" for y, x in paths]
    lines += [f"{y} ~~ {x}" for y, x in draw(subsets(combinations(modelled, 2)))]
    lines += [f"{y} ~~ {y}" for y in observed if y not in ordered]
    options = {"meanstructure": ordinal or draw(st.booleans())}
    if ordinal:
        parameterization = draw(st.sampled_from(["delta", "theta"]))
        options |= {"ordered": ordered, "parameterization": parameterization}
    structure = Structure("\n".join(lines), options)
    structure.values = _values(structure.rows, draw(numbers(-1, 1, len(structure.rows))))
    return structure


def _values(rows, draws):
    """Size draws in [-1, 1] so that every loop is stable and every variance positive."""
    values = []
    for row, x in zip(rows, draws, strict=True):
        if row.op in ("=~", "~"):
            values.append(0.1 + 0.2 * x)
        elif row.op == "~~":
            values.append(1.5 + x / 2 if row.lhs == row.rhs else 0.05 + x / 10)
        else:
            values.append(0.7 + x / 5 if row.op == "~*~" else 0.5 + 2 * x)
    return np.array(values)


def textbook(structure, values):
    """Return `(I - A)^-1 m` and `(I - A)^-1 S (I - A)^-T`, without the constant."""
    at = {name: i for i, name in enumerate(structure.layout.names[1:])}
    size = len(at)
    paths, covariances, intercepts = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for row, value in zip(structure.rows, values, strict=True):
        if row.op == "=~":
            paths[at[row.rhs], at[row.lhs]] = value
        elif row.op == "~":
            paths[at[row.lhs], at[row.rhs]] = value
        elif row.op == "~~":
            covariances[at[row.lhs], at[row.rhs]] = covariances[at[row.rhs], at[row.lhs]] = value
        elif row.op == "~1":
            intercepts[at[row.lhs]] = value
    total = np.linalg.inv(np.eye(size) - paths)
    return total @ intercepts, total @ covariances @ total.T


def differences(function, at, step=1e-5):
    """Differentiate by central differences; the last axis runs over the entries of `at`."""
    changes = [function(at + move) - function(at - move) for move in step * np.eye(len(at))]
    return np.stack(changes, -1) / (2 * step)
