"""Random data, summary statistics and option values: mostly sound, with a few oddities."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd

from tests.examples import ITEMS, holzinger, incomplete, mixed

DESIGN = ["school", "sex", "w", "team"]
FRAMES = [data.assign(w=mixed().w, team=mixed().team) for data in (holzinger(), incomplete())]
ORDINAL = mixed()
ODD_VALUES = [
    *[None, True, False, 0, 1, -1, 2, 2.5, 1e300, 10**400, np.nan, np.inf, 1j, pd.NA, pd.NaT],
    *["", " ", "x1", "school", "\x00", b"x1", Decimal(2), Fraction(1, 2), object(), len],
    *[[], [None], [[]], [1, 2], ["x1", "x1"], [["x1"]], [pd.NA], {}, {"x1": []}, {1}, range(2)],
    *[np.array(1), np.array([1, 2]), np.array(["x1", "x2"]), np.eye(2), np.array([])],
    *[np.True_, np.int8(2), np.float32(2), np.complex64(2), np.timedelta64(2, "D")],
    *[pd.Series([1, 2]), pd.Index(["x1", "x2"]), pd.DataFrame(), [np.array([1, 2])]],
]
ODD_CELLS = [
    *[np.nan, None, pd.NA, pd.NaT, np.inf, -np.inf, 1e308, 1e69, 5e-324, -99, 0, 10**400, 1j],
    *["", " ", "1,5", "abc", "inf", "1e999", "\ud800", b"1", True, Decimal(1), Decimal("NaN")],
    *[Fraction(1, 3), [1], (1, 2), {}, {1}, np.array([1, 2]), np.array(1.0), pd.Timestamp(0)],
]
DTYPES = [
    *["Float64", "Int64", "float32", "float16", "longdouble", "int8", "uint64", "bool", "boolean"],
    *["object", "str", "string", "category", "complex", "datetime64[ns]", "timedelta64[s]", ">f8"],
    *["double[pyarrow]", "int64[pyarrow]", "bool[pyarrow]", "string[pyarrow]"],
    *["Sparse[float]", "S"],
]
UNITS = [1e-300, 1e-160, 1e-69, 1e-30, 1e-8, -1, 1e8, 1e30, 1e68, 1e160, 1e300]


def _with_cell(rng, column):
    cells = np.array(column.astype(object))
    cell = rng.choice(ODD_CELLS)
    for i in range(0, len(cells), rng.choice([1000, 1000, 2, 1])):
        cells[i] = cell
    return pd.Series(cells, column.index, dtype=object)


def _converted(rng, column):
    dtype = rng.choice(DTYPES)
    exact = "float" in dtype.lower() or dtype in ("object", "category", "double[pyarrow]")
    if "bool" in dtype:
        return (column > column.median()).astype(dtype)
    return (column if exact else column.fillna(0).round().clip(0, 99)).astype(dtype)


def odd_column(rng, column, other):
    """Spoil a column, perhaps with the help of another."""
    n = len(column)
    if column.dtype.kind not in "fi":
        column = pd.Series(pd.factorize(column)[0], column.index)
    column, rows = column.astype(float), np.arange(n)
    changes = [
        lambda: _with_cell(rng, column),
        lambda: _with_cell(rng, column),
        lambda: _converted(rng, column),
        lambda: _converted(rng, column),
        lambda: column * rng.choice(UNITS),
        lambda: column + rng.choice(UNITS),
        lambda: column.mask(rows % 2 == rng.randrange(2)),
        lambda: column.mask(rows >= rng.randrange(4)),
        lambda: column.mask(other > other.median()),
        lambda: column.mask(rows == 0, rng.choice([1e6, 1e15, 1e69])),
        lambda: other + column * rng.choice([0, 1e-9, 1e-5]),
        lambda: (rows < rng.randrange(3)) * 1.0,
        lambda: pd.Categorical(column.round(), ordered=True),
        lambda: pd.Categorical(column.round().astype(str), ordered=rng.random() < 0.5),
        lambda: pd.cut(rows % 7, 3),
        lambda: pd.arrays.IntervalArray.from_breaks(np.arange(n + 1)),
        lambda: pd.period_range("2020", periods=n, freq="D"),
        lambda: pd.Series([[x] for x in rows], column.index),
    ]
    return rng.choice(changes)()


def odd_index(rng, n):
    return rng.choice(
        [
            pd.Index([0] * n),
            pd.Index(np.full(n, np.nan)),
            pd.Index([f"r{i}" for i in range(n)], name="x1"),
            pd.Index([(None, "a", 1.5)[i % 3] for i in range(n)], dtype=object),
            pd.MultiIndex.from_arrays([np.arange(n) % 3, np.arange(n) % 5]),
            pd.date_range("2020", periods=n),
            pd.CategoricalIndex(np.arange(n) % 4),
            pd.RangeIndex(n, 0, -1),
        ]
    )


def odd_labels(rng, data):
    labels = data.columns.tolist()
    if rng.random() < 0.2:
        return data.set_axis(pd.MultiIndex.from_product([labels, [rng.choice(["", "a"])]]), axis=1)
    odd = [0, None, np.nan, pd.NA, ("x1", 1), "x1", "", "`", "a\nb", "a\rb", "f", "f1", "NA", "−"]
    labels[rng.randrange(len(labels))] = rng.choice([*odd, "\udc80", ["x1"]])
    return data.set_axis(pd.Index(labels, dtype=object, tupleize_cols=False), axis=1)


def odd_frame(rng, data):
    """Spoil a few columns of a frame, and perhaps its length, units, index or labels."""
    data = data.iloc[:: rng.choice([1, 2, 3, 3, 5, 10, 25, 30, 60, 150, 400])].copy()
    other = data.x7.copy()
    if rng.random() > 0.85:
        data[data.columns.intersection(ITEMS)] *= rng.choice(UNITS)
    with np.errstate(all="ignore"):
        names = data.columns.intersection([*ITEMS, *DESIGN]).tolist()
        for name in rng.sample(names, rng.randrange(3)):
            data[name] = odd_column(rng, data[name], other)
    if rng.random() > 0.8:
        data.index = odd_index(rng, len(data))
    return odd_labels(rng, data) if rng.random() > 0.85 else data


def statistics(rng):
    """Return `sample_cov`, `sample_nobs` and perhaps `sample_mean`, of one group or two."""
    scores = FRAMES[0][ITEMS]
    unit = rng.choice([1] * 30 + UNITS)
    cov, mean = scores.cov() * unit, scores.mean() * rng.choice([1] * 30 + UNITS)
    name, i, j = rng.choice(ITEMS), rng.randrange(9), rng.randrange(9)
    cell = (np.arange(9)[:, None] == i) & (np.arange(9) == j)
    changes = [
        *[lambda: cov] * 4,
        scores.corr,
        lambda: cov.where(np.tri(9, dtype=bool), rng.choice([0, np.nan])),
        lambda: cov.mask(cell | cell.T, rng.choice([0, np.nan, np.inf, *UNITS])),
        lambda: cov.assign(**{name: odd_column(rng, cov[name], cov.x7)}),
        lambda: cov.set_axis(odd_index(rng, 9)),
        lambda: odd_labels(rng, cov),
        lambda: odd_labels(rng, odd_labels(rng, cov).T),
        lambda: rng.choice([cov.to_numpy(), cov.to_dict(), cov[:3], cov[::-1]]),
    ]
    with np.errstate(all="ignore"):
        given = {"sample_cov": rng.choice(changes)()}
        given["sample_nobs"] = rng.choice([301] * 6 + [2, 4, 10, 10**9, 10**19, 1e300])
        odd_mean = pd.Series(odd_column(rng, mean, mean), ITEMS)
    if rng.random() > 0.5:
        means = [mean, mean, mean.to_dict(), odd_mean, odd_mean.tolist(), odd_mean.to_dict()]
        given["sample_mean"] = rng.choice([*means, mean.set_axis(odd_index(rng, 9))])
    if rng.random() > 0.75:
        label = rng.choice(["b", "b", 2, None, np.nan, (1, 2), pd.NA])
        given = {option: {"a": x, label: x} for option, x in given.items()}
    elif rng.random() > 0.85:
        given = {option: [x, x] for option, x in given.items()}
    if rng.random() > 0.8:
        given[rng.choice([*given])] = rng.choice(ODD_VALUES)
    return given


COMPLETIONS = [
    {"std_lv": True},
    {"orthogonal": True},
    {"effect_coding": True},
    {"meanstructure": True},
    {"fixed_x": False},
]
GROUPINGS = [
    {"group": "school"},
    {"group": "sex", "group_equal": ["loadings", "intercepts"]},
    {"group": "sex", "group_equal": "loadings", "group_partial": "f =~ x2", "group_label": [2, 1]},
]
ESTIMATIONS = [
    *({"estimator": name} for name in ("MLM", "MLMV", "MLR", "GLS", "WLS", "DWLS", "ULS", "ULSMV")),
    *({"missing": name} for name in ("fiml", "fiml", "ml.x")),
    {"missing": "fiml", "estimator": "MLR"},
    {"information": "observed"},
    {"likelihood": "wishart"},
    {"ranks": True},
    {"se": "none"},
    {"se": "bootstrap", "bootstrap": 3, "seed": 1},
    {"cluster": "team"},
    {"sampling_weights": "w"},
]
ORDINAL_ESTIMATIONS = [{}, {"parameterization": "theta"}, {"missing": "pairwise"}]


def data_and_options(rng):
    """Return sound data, with options that suit them."""
    options = {}
    for choices in (COMPLETIONS, GROUPINGS):
        options |= rng.choice(choices) if rng.random() > 0.75 else {}
    if rng.random() > 0.8:
        return ORDINAL, options | {"ordered": ITEMS[:6]} | rng.choice(ORDINAL_ESTIMATIONS)
    return rng.choice(FRAMES), options | rng.choice([{}] * 5 + ESTIMATIONS)


SCENARIOS = [
    {},
    {},
    {"standardized": True},
    {"skewness": 1, "kurtosis": 3},
    {"missing_rate": 0.2},
    {"missing_rate": 0.1, "missing_by": "x1"},
]
