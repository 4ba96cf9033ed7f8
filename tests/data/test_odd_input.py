"""Cells, labels, units and option values that are of no expected kind."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import mlsem
from mlsem import SemError
from tests.examples import CHISQ, ITEMS, M, chisq, holzinger

DATA = holzinger()
COV = DATA[ITEMS].cov()


def objects(values):
    return pd.Series(np.fromiter(values, object), dtype=object)


@pytest.mark.parametrize("kind", [Decimal, Fraction, str, lambda x: str(x).encode()])
def test_numbers_of_any_kind_are_read(kind):
    data = DATA.assign(x2=objects(map(kind, DATA.x2)))
    assert chisq(mlsem.cfa(M, data)) == pytest.approx(CHISQ)


@pytest.mark.parametrize("ordered", [False, ["x2"]])
@pytest.mark.parametrize("cell", [[1], {}, 1j, np.array(1.0), pd.Timestamp(0), 10**400], ids=type)
def test_a_cell_that_is_no_number_is_named(cell, ordered):
    data = DATA.assign(x2=objects(cell if i == 4 else x for i, x in enumerate(DATA.x2)))
    with pytest.raises(SemError, match=r"Column 'x2' has the .* in row 4"):
        mlsem.cfa(M, data, ordered=ordered)


def test_big_endian_columns_are_read_and_left_as_they_are():
    data = DATA.astype({"sex": ">f8", "x2": ">f8"})
    assert chisq(mlsem.cfa(M, data, group="sex")) == chisq(mlsem.cfa(M, DATA, group="sex"))
    assert data.sex.dtype == ">f8"


def test_an_unused_column_of_lists_is_ignored_in_a_square_frame():
    data = DATA[["x1", "x2", "x3"]].head(4)
    fit = mlsem.sem("x1 ~ x2", data.assign(notes=objects([[1]] * 4)))
    assert fit.estimates().equals(mlsem.sem("x1 ~ x2", data).estimates())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (pd.Index([pd.NA, *ITEMS[1:]], dtype=object), "'x1' is not a column"),
        (pd.Index([["x1"], *ITEMS[1:]], dtype=object), "needs one name"),
        (pd.MultiIndex.from_product([ITEMS, ["mean"]]), "several levels"),
    ],
)
def test_odd_column_labels(columns, message):
    with pytest.raises(SemError, match=message):
        mlsem.cfa(M, DATA[ITEMS].set_axis(columns, axis=1))
    with pytest.raises(SemError, match=message):
        mlsem.cfa(M, sample_cov=COV.set_axis(columns, axis=1), sample_nobs=301)


@pytest.mark.parametrize(("model", "group"), [("x1 ~ town", None), ("x1 ~ x2", "town")])
def test_labels_read_in_the_wrong_encoding(model, group):
    data = DATA.assign(town=objects(("K\udcf6ln", "Bonn")[i % 2] for i in DATA.index))
    with pytest.raises(SemError, match="in 'town' is not valid text"):
        mlsem.sem(model, data, group=group)


def test_a_model_read_in_the_wrong_encoding():
    with pytest.raises(SemError, match=r"no character(.|\n)*y ~ K\?ln\n {9}\^"):
        mlsem.Spec("y ~ K\udcf6ln")


def test_a_column_in_vanishing_units_is_not_called_constant():
    with pytest.raises(SemError, match="'x2' spans only 7e-100"):
        mlsem.cfa(M, DATA.assign(x2=DATA.x2 * 1e-100))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sample_cov": COV * 1e300}, "too extreme"),
        ({"sample_cov": COV * 1e-300}, "too extreme"),
        ({"sample_nobs": 10**19}, "cases in sample_nobs"),
        *(({"sample_nobs": x}, "whole number") for x in (10**400, np.complex64(301))),
        ({"sample_nobs": np.timedelta64(301, "D")}, "whole number"),
        ({"sample_mean": [1e300] * 9}, "sample_mean has 1e.300 for 'x1'"),
        ({"sample_mean": [[1], *range(8)]}, "has the list"),
        ({"sample_mean": set(range(9))}, "one value for each"),
        ({"group_equal": pd.NA}, "group_equal=<NA> is not supported"),
        ({"group_equal": np.array(1)}, "group_equal=1 is not supported"),
    ],
)
def test_odd_statistics_and_options(given, message):
    with pytest.raises(SemError, match=message):
        mlsem.cfa(M, **{"sample_cov": COV, "sample_nobs": 301} | given)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("x1 ~ " + "+".join(f"a{i}:b" for i in range(40_000)), "variables in the model"),
        ("x1 ~ " + ":".join(["school"] * 40), "one term and its margins"),
        (f"x1 ~ equal('a{' ' * 200_000}b')*x2", "not a parameter"),
        ("x1 ~ padded", "fewer than two levels"),
    ],
    ids=["terms", "margins", "equal", "cell"],
)
def test_long_input_is_refused_without_a_long_search(model, message):
    with pytest.raises(SemError, match=message):
        mlsem.sem(model, DATA.assign(padded=f"1{' ' * 20_000}x"))


def test_too_many_random_eigenvalues():
    with pytest.raises(SemError, match="random eigenvalues"):
        mlsem.parallel_analysis(DATA[ITEMS], draws=10**12)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"a,b\n1,2\n3\x004,5\n", {}, "Line 3 .* zero byte"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "utf-16-le"),
        (b"a,b\n1,2\n", {"columns": []}, "No column .* is chosen"),
        (b"a,b\n1,2\n", {"columns": [0]}, "columns takes text"),
        (b"a,b\n1,2\n", {"na": {0: -99}}, "na takes text"),
        (b"a,b\n1,2\n", {"decimal": pd.NA}, "decimal must be text"),
    ],
)
def test_odd_files_and_their_options(tmp_path, content, options, message):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(SemError, match=message):
        mlsem.read_data(tmp_path / "data.csv", **options)


def test_byte_order_marks_within_a_file_are_dropped(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n1,2\n\ufeff\n\ufeff3,4\n", "utf-8-sig")
    data = mlsem.read_data(tmp_path / "data.csv", header_line=1.0, na=1e300)
    assert data.to_dict("list") == {"a": [1, 3], "b": [2, 4]}
