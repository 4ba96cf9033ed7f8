"""SPSS, Stata and Parquet files."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import mlsem
from mlsem import SemError, SemWarning, read_data

DATA = mlsem.datasets.holzinger()
WRITERS = {
    "sav": lambda path: pyreadstat.write_sav(DATA, str(path)),
    "zsav": lambda path: pyreadstat.write_sav(DATA, str(path), compress=True),
    "dta": lambda path: DATA.to_stata(path, write_index=False),
    "parquet": lambda path: DATA.set_index("id").to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_same_data(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"data.{suffix}")
    assert_frame_equal(read_data(path), DATA, check_dtype=False, check_column_type=False)
    assert read_data(path, columns=["x2", "id"]).columns.tolist() == ["x2", "id"]
    with pytest.raises(SemError, match="'x10' is not a column"):
        read_data(path, columns=["x10"])


@pytest.fixture
def survey(tmp_path):
    data = pd.DataFrame(
        {"q": [4, 1, 9, 2, 5], "age": [20, 998, 30, 999, 40], "t": [*"ab ", "", "c"]}
    )
    labels = {"q": {1: "never", 3: "at times", 4: "often", 5: "often", 9: "refused"}}
    labels["age"] = {999: "not asked"}
    missing = {"q": [9], "age": [{"lo": 900, "hi": 999}]}
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(data, str(path), variable_value_labels=labels, missing_ranges=missing)
    return path


def test_user_missing_values_become_missing(survey):
    data = read_data(survey)
    np.testing.assert_array_equal(data["q"], [4, 1, np.nan, 2, 5])
    np.testing.assert_array_equal(data["age"], [20, np.nan, 30, np.nan, 40])
    assert data["t"].count() == 3


def test_value_labels_give_categories_in_the_order_of_their_codes(survey):
    data = read_data(survey, value_labels=True)
    assert data["q"].cat.ordered
    assert data["q"].cat.categories.tolist() == ["never", "2", "at times", "often (4)", "often (5)"]
    assert data["q"].cat.codes.tolist() == [3, 0, -1, 1, 4]
    assert data["age"].dtype == float


def test_declared_codes_go_before_labels(survey):
    data = read_data(survey, value_labels="q", na=5)
    assert data["q"].cat.categories.tolist() == ["never", "2", "at times", "often"]
    with pytest.raises(SemError, match=r"'t' .* has no value labels"):
        read_data(survey, value_labels=["t"])


def test_stata_labels_and_extended_missing_values(tmp_path):
    data, path = pd.DataFrame({"q": [2, "a", 1]}), tmp_path / "a.dta"
    options = {"missing_user_values": {"q": ["a"]}}
    pyreadstat.write_dta(
        data, str(path), variable_value_labels={"q": {1: "lo", 2: "hi"}}, **options
    )
    assert read_data(path, value_labels=True)["q"].cat.codes.tolist() == [1, -1, 0]


def test_parquet_keeps_ordered_categories(tmp_path):
    data = pd.DataFrame({"q": pd.Categorical(["lo", "hi"], ["lo", "hi"], ordered=True)}, [7, 3])
    data.to_parquet(tmp_path / "a.parquet")
    assert_frame_equal(read_data(tmp_path / "a.parquet"), data.reset_index(drop=True))


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_labelled_codes_count_as_themselves_when_not_ordinal(tmp_path, write):
    data = DATA[["x2"]].assign(q=DATA["x1"].round().astype(int) * 10)
    path = tmp_path / f"a.{write.__name__[-3:]}"
    write(data, str(path), variable_value_labels={"q": {10: "not at all", 80: "wholly"}})
    labelled = read_data(path, value_labels=True).iloc[::2].copy()
    slope = mlsem.sem("q ~ x2", labelled, ordered=False).estimates()["est"][0]
    assert slope == pytest.approx(np.polyfit(data["x2"][::2], data["q"][::2], 1)[0])


def test_levels_that_lost_their_codes_are_not_recoded_in_silence(tmp_path):
    data = DATA[["x2"]].assign(q=DATA["x1"].round().astype(int) * 10)
    labels = {"q": {10: "not at all", 80: "wholly"}}
    pyreadstat.write_sav(data, str(tmp_path / "a.sav"), variable_value_labels=labels)
    read_data(tmp_path / "a.sav", value_labels=True).to_parquet(tmp_path / "a.parquet")
    stored = read_data(tmp_path / "a.parquet")
    with pytest.warns(SemWarning, match="levels of 'q' .* count as 1 to 8"):
        mlsem.sem("q ~ x2", stored, ordered=False)
    stored["q"] = stored["q"].cat.rename_categories({"not at all": "10", "wholly": "80"})
    slope = mlsem.sem("q ~ x2", stored, ordered=False).estimates()["est"][0]
    assert slope == pytest.approx(np.polyfit(data["x2"], data["q"], 1)[0])


@pytest.mark.parametrize("ordered", [None, False])
def test_a_labelled_missing_value_code_is_named(tmp_path, ordered):
    data = DATA[["x4", "x5", "x6"]].round().clip(1, 5).astype(int)
    data.loc[:9, "x4"] = 99
    labels = {"x4": dict(zip([1, 2, 3, 4, 5, 99], [*"abcde", "Refused"], strict=True))}
    pyreadstat.write_dta(data, str(tmp_path / "a.dta"), variable_value_labels=labels)
    labelled = read_data(tmp_path / "a.dta", value_labels=True)
    with pytest.warns(SemWarning, match="'x4' has the value 99 in 10 row"):
        mlsem.sem("x4 ~ x5", labelled, ordered=ordered)
