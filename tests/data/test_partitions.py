import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import CHISQ, ITEMS, M, chisq, holzinger, incomplete

DATA = holzinger()


def split(data, count=19):
    return dd.from_pandas(data, npartitions=count)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"meanstructure": True, "likelihood": "wishart"},
        {"group": "school", "group_equal": ["loadings", "intercepts"]},
        {"group": "sex", "group_label": [2, 1]},
        {"estimator": "GLS"},
    ],
)
def test_the_fit_is_that_of_the_rows(options):
    ours, whole = mlsem.cfa(M, split(DATA), **options), mlsem.cfa(M, DATA, **options)
    pd.testing.assert_frame_equal(ours.estimates(), whole.estimates(), atol=1e-8)
    pd.testing.assert_series_equal(ours.fit_measures(), whole.fit_measures(), atol=1e-8)
    pd.testing.assert_frame_equal(ours.scores(DATA), whole.scores(), atol=1e-8)


def test_exploration_is_that_of_the_rows():
    ours, whole = (mlsem.efa(x, 3, items=ITEMS) for x in (split(DATA), DATA))
    pd.testing.assert_frame_equal(ours.estimates(), whole.estimates(), atol=1e-5)
    assert mlsem.parallel_analysis(split(DATA[ITEMS])).n_factors == 3
    with pytest.raises(SemError, match="map_partitions"):
        ours.scores(split(DATA))


def test_huge_means_cost_no_digits():
    assert chisq(mlsem.cfa(M, split(DATA[ITEMS] + 1e9, 100))) == pytest.approx(CHISQ, abs=1e-4)


def test_each_partition_is_read_once():
    reads = []

    def read(k):
        reads.append(k)
        return DATA.iloc[100 * k : 100 * (k + 1)]  # the last is empty

    data = dd.from_delayed([dask.delayed(read)(k) for k in range(5)], meta=DATA.iloc[:0])
    assert mlsem.invariance(M, data, group="school").table.df["strict"] == 69
    assert sorted(reads) == [0, 1, 2, 3, 4]


def test_dropped_rows_are_counted():
    data = incomplete().assign(school=DATA.school.where(DATA.index > 29))
    data.loc[data.index[:80], "x1"] = np.nan  # whole partitions of it
    with pytest.warns(SemWarning):
        ours, whole = (mlsem.cfa(M, x, group="sex") for x in (split(data), data))
        unlabelled = mlsem.sem("x1 ~ x2", split(data), group="school")
    assert chisq(ours) == pytest.approx(chisq(whole))
    assert ours.warnings[0].startswith(f"{301 - whole.nobs} of 301 rows were dropped")
    assert unlabelled.warnings[0].startswith("30 of 301 rows were dropped because their group")


def test_a_missing_value_code_is_noticed():
    with pytest.warns(SemWarning, match="partition 0: Column 'x2' has the value -99"):
        mlsem.sem("x1 ~ x2", split(DATA.assign(x2=DATA.x2.mask(DATA.index % 50 == 0, -99))))


def test_predictions_have_their_intercept():
    at = pd.DataFrame({"x2": [3.0, 7.0]})
    ours, whole = (mlsem.sem("x1 ~ x2", x).predict("x1", at) for x in (split(DATA), DATA))
    pd.testing.assert_frame_equal(ours, whole)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (M, {"estimator": "MLR"}),
        (M, {"missing": "fiml"}),
        (M, {"ordered": ["x1"]}),
        (M, {"cluster": "id"}),
        (M, {"ranks": True}),
        (M, {"se": "bootstrap"}),
        ("x1 ~ x2:x3", {}),
    ],
)
def test_other_estimators_say_what_they_need(model, options):
    with pytest.raises(SemError, match=r"needs the rows in memory.*compute"):
        mlsem.sem(model, split(DATA), **options)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x1": 3.3}, "'x1' is constant"),
        ({"x9": DATA.x7 + DATA.x8}, "linearly dependent"),
        ({"x1": DATA.x1.mask(DATA.index == 40, np.inf)}, "partition 2.*inf in row 40"),
        ({"x1": DATA.x1.astype(str).mask(DATA.index == 40, "n/a")}, "'n/a' in row 40"),
        ({"x1": np.nan}, "0 usable rows"),
    ],
)
def test_bad_data_are_refused(change, words):
    with pytest.raises(SemError, match=words):
        mlsem.cfa(M, split(DATA.assign(**change)))


def test_the_posterior_is_that_of_the_moments():
    import bayes

    model, items = "g =~ x4 + x5 + x6", DATA[["x4", "x5", "x6"]]
    ours = bayes.cfa(model, split(items), seed=1).estimates()
    whole = bayes.cfa(model, items, seed=1).estimates()
    np.testing.assert_allclose(ours.est, whole.est, atol=0.1 * whole.sd.max())
