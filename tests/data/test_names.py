"""A column is found in another letter case, unless two then fit."""

import dask.dataframe as dd
import pytest
from pandas.testing import assert_frame_equal

import mlsem
from mlsem import SemError

DATA = mlsem.datasets.holzinger().assign(w=lambda x: x["ageyr"], room=lambda x: x["id"] % 60)
DATA = DATA.assign(q=(DATA["x4"] > 3).astype(int))
UPPER = DATA.rename(columns=str.upper)
MODEL = "f =~ x1 + x2 + x3"


@pytest.mark.parametrize("data", [DATA, UPPER])
@pytest.mark.parametrize("case", [str.lower, str.upper])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (MODEL, {"group": "school"}),
        (MODEL, {"cluster": "room", "sampling_weights": "w"}),
        (MODEL + "; f ~ w", {"sampling_weights": "w"}),
        (MODEL + " + q", {"ordered": "q"}),
        ("x1 ~ school + x2 + x2:x3", {}),
    ],
)
def test_models_and_options_find_their_columns(data, case, model, options):
    fit = mlsem.sem(model, data, **{option: case(name) for option, name in options.items()})
    assert_frame_equal(fit.estimates(), mlsem.sem(model, DATA, **options).estimates())
    assert UPPER.columns[0] == "ID"


def test_new_rows_find_their_columns():
    fit = mlsem.sem(MODEL + "; f ~ x4 + x4:x5", DATA, group="school")
    assert_frame_equal(fit.scores(UPPER), fit.scores(DATA))
    at = ["x4", "x5", "school"]
    expected = fit.predict("x1", DATA[at].head(3))
    assert_frame_equal(fit.predict("x1", UPPER[[x.upper() for x in at]].head(3)), expected)


def test_matrices_partitions_and_files_find_their_columns(tmp_path):
    expected = mlsem.sem(MODEL, DATA, meanstructure=True).estimates()
    items = UPPER[["X1", "X2", "X3"]]
    fit = mlsem.sem(MODEL, sample_cov=items.cov(), sample_mean=items.mean(), sample_nobs=301)
    assert_frame_equal(fit.estimates(), expected)
    fit = mlsem.sem(MODEL, dd.from_pandas(items, npartitions=2), meanstructure=True)
    assert_frame_equal(fit.estimates(), expected)
    UPPER.to_csv(tmp_path / "a.csv")
    data = mlsem.read_data(tmp_path / "a.csv", columns=["sex", "x1"], na={"Sex": 2})
    assert data.count().to_dict() == {"sex": 146, "x1": 301}


def test_correlations_find_their_ordinal_items():
    found = mlsem.correlations(UPPER[["Q", "X5"]], ordered="q").matrix
    expected = mlsem.correlations(DATA[["q", "x5"]], ordered="q").matrix
    assert found.loc["Q", "X5"] == expected.loc["q", "x5"]


def test_the_same_case_wins_and_two_others_are_refused():
    data = DATA.assign(AGE=DATA["ageyr"], Age=DATA["agemo"])
    assert mlsem.sem("x1 ~ Age", data).estimates()["est"][0] == pytest.approx(
        mlsem.sem("x1 ~ agemo", data).estimates()["est"][0]
    )
    with pytest.raises(SemError, match="'age' could be the column 'AGE' or 'Age'"):
        mlsem.sem("x1 ~ age", data)


def test_a_column_stands_for_one_name_only():
    with pytest.raises(SemError, match="'X1' is not a column"):
        mlsem.sem("x1 ~ X1", DATA)
    with pytest.raises(SemError, match="'F' is not a column"):
        mlsem.sem(MODEL + "; x4 ~ F", DATA.assign(f=DATA["x5"]))
