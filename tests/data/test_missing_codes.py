"""Missing-value codes that were left among the numbers."""

import re

import numpy as np
import pytest

import mlsem
from mlsem import SemWarning
from mlsem.data.missing_codes import suspect_codes

ITEMS = mlsem.datasets.holzinger()[["x4", "x5", "x6"]].round().clip(1, 6)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("codes", "each"),
    [([77, 88, 99], 10), ([-9, -8, -7, -1], 8), ([9], 1), ([-1], 1), ([-1, 8, 9, 999], 3)],
)
def test_the_warning_names_every_code(codes, each, ordered):
    data = ITEMS.copy()
    data.iloc[: len(codes) * each, 1] = codes * each
    with pytest.warns(SemWarning) as caught:
        mlsem.cfa("f =~ x4 + x5 + x6", data, ordered=ordered)
    counted = ", ".join(f"{code} in {each} row(s)" for code in codes)
    assert f"'x5' has the value {counted}, apart from its other values (1 to 6)" in str(
        caught[0].message
    )


@pytest.mark.parametrize(
    ("answers", "codes"),
    [
        (range(11), [-9, -8, -1]),
        (range(11), [98, 99]),
        (range(1, 8), [9]),
        (range(1, 10), [99]),
        (range(-3, 4), [-9, 9]),
        (range(18, 80), [-1, 999]),
        (range(2), [9]),
    ],
)
def test_codes_beside_other_scales(answers, codes):
    assert list(suspect_codes(np.array([*answers] * 30 + codes * 5, float))) == codes


@pytest.mark.parametrize(
    "values",
    [
        [*range(1, 10)] * 30,
        [*range(-3, 4)] * 30,
        [-3, -2, -1] + [1, 2, 3] * 50,
        [-3, -1, 1, 3] * 30,
        [-2, 1, 2] * 30,
        [0, 3, 6, 9] * 30,
        [1, 3, 5, 7, 9] * 30,
        [*range(100)] * 12,
        [0] * 90 + [1] * 60 + [2] * 30 + [3] * 12 + [4] * 5 + [5, 5, 6, 9],
    ],
)
def test_ordinary_values_raise_no_alarm(values):
    assert not suspect_codes(np.array(values, float))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(("lowest", "codes"), [(1, [7, 8, 9]), (1, [7, 8, 99]), (0, [-1])])
def test_the_other_items_show_where_the_scale_ends(lowest, codes, ordered):
    data = ITEMS.rank(method="first") * 6 // 302 + lowest
    data.iloc[: len(codes) * 5, 1] = codes * 5
    counted = ", ".join(rf"{code} in 5 row\(s\)" for code in codes)
    with pytest.warns(SemWarning) as caught:
        mlsem.cfa("f =~ x4 + x5 + x6", data, ordered=ordered)
    assert re.search(f"'x5' has the value {counted}", str(caught[0].message))


@pytest.mark.parametrize(("others", "longer"), [(6, 9), (7, 8), (7, 9), (5, 9)])
def test_an_item_may_have_a_longer_scale(others, longer):
    data = ITEMS.rank(method="first") * [others, longer, others] // 302 + 1
    assert not mlsem.cfa("f =~ x4 + x5 + x6", data).warnings
