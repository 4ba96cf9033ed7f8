import numpy as np
import pandas as pd
import pytest

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import CHISQ, ITEMS, M, chisq, holzinger, incomplete

DATA = holzinger()
COV = DATA[ITEMS].cov()


def with_cell(column, position, value):
    data = DATA.astype({column: object if isinstance(value, str) else float})
    data.loc[position, column] = value
    return data


def test_incomplete_rows_are_dropped_and_counted():
    data = with_cell("x2", [3, 8], np.nan)
    with pytest.warns(SemWarning, match="2 of 301 rows were dropped.*x2.*299.*fiml"):
        fit = mlsem.cfa(M, data)
    assert chisq(fit) == pytest.approx(chisq(mlsem.cfa(M, DATA.drop([3, 8]))))
    assert "2 of 301 rows were dropped" in fit.summary()


@pytest.mark.parametrize("code", [-99, 999, -9, 99])
def test_a_missing_value_code_is_named(code):
    with pytest.warns(SemWarning) as caught:
        mlsem.cfa(M, with_cell("x2", range(6), code))
    assert f"'x2' has the value {code} in 6 row" in str(caught[0].message)


def test_an_ordinary_99_is_not_taken_for_a_code():
    assert not mlsem.cfa(M, DATA.assign(x2=DATA.x2 * 99 / DATA.x2.max())).warnings


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(x3=0.1), "'x3' is constant"),
        (DATA.assign(x3=np.nan), "'x3' is empty"),
        (with_cell("x3", 7, np.inf), "'x3' has the value inf in row 7"),
        (with_cell("x3", 7, "n/a"), "'x3' has the text 'n/a' in row 7"),
        (pd.concat([DATA, DATA.x3], axis=1), "2 columns named 'x3'"),
        (DATA.assign(x3=pd.Timestamp(0)), "'x3' holds datetime"),
        (DATA.assign(x9=DATA.x7 + DATA.x8), "columns x7, x8, x9 are linearly dependent"),
        (DATA.head(7), "7 usable rows for 9 variables"),
        (DATA.head(0), "no rows"),
        (COV, "sample_cov"),
        (COV.reset_index(), "sample_cov"),
        (DATA[ITEMS].to_numpy(), "DataFrame"),
        (None, "no data"),
    ],
)
def test_data_that_are_refused(data, message):
    with pytest.raises(SemError, match=message):
        mlsem.cfa(M, data)


@pytest.mark.parametrize(
    "dtype", ["Float64", "float64[pyarrow]", "Int64", "int16", "float32", object, str]
)
def test_column_types_give_the_plain_result(dtype):
    plain = (DATA[ITEMS] * 8).round().assign(x9=DATA.x9 > 5)
    data = plain.astype(dict.fromkeys(ITEMS[:8], dtype)).assign(note="text").set_axis(DATA.agemo)
    before = data.copy()
    assert chisq(mlsem.cfa(M, data)) == pytest.approx(chisq(mlsem.cfa(M, plain.astype(float))))
    pd.testing.assert_frame_equal(data, before)


def test_later_changes_to_the_data_or_a_table_do_not_reach_the_fit():
    data = DATA.copy()
    fit = mlsem.cfa(M, data, estimator="MLR")
    data[ITEMS] = 0.0
    table = fit.estimates()
    table.loc[:, "est"] = 0.0
    pd.testing.assert_frame_equal(fit.estimates(), mlsem.cfa(M, DATA, estimator="MLR").estimates())


def test_small_and_missing_groups():
    with pytest.raises(SemError, match="3 usable rows in group 'tiny'"):
        mlsem.cfa(M, with_cell("school", range(3), "tiny"), group="school")
    with pytest.warns(SemWarning, match="1 of 301 rows were dropped because their group"):
        fit = mlsem.cfa(M, DATA, group="grade")
    assert fit.group_chisq().nobs.to_dict() == {7: 157, 8: 143}


@pytest.mark.parametrize(
    "cov",
    [
        COV,
        COV.iloc[::-1],
        COV.where(np.tri(9, dtype=bool)),
        COV * np.tri(9).T,
        COV.reset_index(drop=True),
    ],
)
def test_forms_of_a_covariance_matrix(cov):
    assert chisq(mlsem.cfa(M, sample_cov=cov, sample_nobs=301)) == pytest.approx(CHISQ)


def test_covariance_matrices_that_are_refused():
    lopsided, impossible = COV.copy(), COV.copy()
    lopsided.loc["x2", "x5"] += 0.1
    impossible.loc["x2", "x5"] = impossible.loc["x5", "x2"] = 3
    for cov, message in [
        (lopsided, r"not symmetric: \(x2, x5\)"),
        (impossible, "not positive definite.*among x2, x5\\."),
        (COV.to_numpy(), "names its variables"),
        (COV.iloc[:8], "not square"),
    ]:
        with pytest.raises(SemError, match=message):
            mlsem.cfa(M, sample_cov=cov, sample_nobs=301)
    with pytest.raises(SemError, match="sample_nobs"):
        mlsem.cfa(M, sample_cov=COV)
    with pytest.raises(SemError, match="raw data"):
        mlsem.cfa(M, sample_cov=COV, sample_nobs=301, estimator="MLR")


def test_correlations_warn_only_if_the_model_is_not_scale_free():
    corr = DATA[ITEMS].corr()
    assert not mlsem.cfa(M, sample_cov=corr, sample_nobs=301).warnings
    with pytest.warns(SemWarning, match="unit diagonal"):
        mlsem.cfa(f"{M}; f =~ a*x2 + a*x3", sample_cov=corr, sample_nobs=301)


def test_summary_statistics_by_group_give_the_raw_result():
    parts = dict(list(DATA.groupby("school", sort=False)[ITEMS]))
    statistics = {
        "sample_cov": {name: part.cov() for name, part in parts.items()},
        "sample_mean": {name: part.mean() for name, part in parts.items()},
        "sample_nobs": [len(part) for part in parts.values()],
    }
    equal = ["loadings", "intercepts"]
    raw = mlsem.cfa(M, DATA, group="school", group_equal=equal).estimates()
    pd.testing.assert_frame_equal(
        mlsem.cfa(M, group_equal=equal, **statistics).estimates(), raw, atol=1e-6
    )
    del statistics["sample_mean"]
    assert chisq(mlsem.cfa(M, group_equal="loadings", **statistics)) == pytest.approx(
        124.0435, abs=1e-3
    )


def test_fiml_drops_and_counts_empty_rows():
    data = incomplete()
    padded = pd.concat([data, pd.DataFrame({"id": [0, 0]})])
    with pytest.warns(SemWarning, match="2 of 303 rows were dropped because they are wholly empty"):
        fit = mlsem.cfa(M, padded, missing="fiml")
    pd.testing.assert_series_equal(
        fit.fit_measures(), mlsem.cfa(M, data, missing="fiml").fit_measures()
    )


def test_fiml_drops_rows_that_lack_a_covariate_unless_told():
    data, model = incomplete(), "f =~ x1 + x2 + x3; f ~ x4"
    with pytest.warns(SemWarning, match="ml.x"):
        assert mlsem.sem(model, data, missing="fiml").nobs == data.x4.count()
    assert (
        mlsem.sem(model, data.dropna(how="all", subset=ITEMS[:4]), missing="ml.x").nobs
        > data.x4.count()
    )


def test_patterns_and_coverage():
    data = incomplete()[ITEMS]
    fit = mlsem.cfa(M, data, missing="fiml")
    assert fit.missing_patterns().index.tolist() == data.isna().value_counts().tolist()
    assert fit.coverage().loc["x1", "x2"] == pytest.approx(len(data[["x1", "x2"]].dropna()) / 301)


def test_a_pair_never_observed_together_is_named_and_not_counted():
    data = DATA.assign(x1=DATA.x1.where(DATA.id % 2 == 0), x9=DATA.x9.where(DATA.id % 2 == 1))
    with pytest.warns(SemWarning, match="never observed together: x1 and x9"):
        fit = mlsem.cfa(M, data, missing="fiml", estimator="MLR")
    assert fit.fit_measures()["df"] == 23
    assert np.isfinite(fit.fit_measures(["chisq_scaled", "srmr", "cfi"])).all()
    assert np.isnan(fit.residuals().loc["x1", "x9"])


def test_fiml_names_dependent_columns():
    data = incomplete()
    with pytest.raises(SemError, match="x7, x8, x9 are linearly dependent"):
        mlsem.cfa(M, data.assign(x9=DATA.x7 + DATA.x8), missing="fiml")


def test_fiml_gives_no_test_when_the_saturated_model_has_no_maximum():
    data = DATA[ITEMS].head(30).mask(np.random.default_rng(1).random((30, 9)) < 0.3)
    with pytest.warns(SemWarning) as caught:
        fit = mlsem.cfa("f =~ " + " + ".join(ITEMS[3:] + ITEMS[:3]), data, missing="fiml")
    assert "saturated model has no maximum" in str(caught[0].message)
    assert np.isnan(chisq(fit))
    assert np.isfinite(fit.fit_measures()["aic"])


def test_whole_number_weights_equal_repeated_rows():
    data = DATA.assign(w=1 + DATA.id % 3)
    weighted, repeated = (
        mlsem.cfa(M, data, sampling_weights="w"),
        mlsem.cfa(M, data.loc[data.index.repeat(data.w)]),
    )
    np.testing.assert_allclose(weighted.estimates().est, repeated.estimates().est, atol=1e-6)
    with pytest.raises(SemError, match="'w' is -1 in row 0"):
        mlsem.cfa(M, data.assign(w=-1), sampling_weights="w")


def test_a_variable_with_too_few_values_for_the_saturated_model_is_named():
    with pytest.warns(SemWarning) as caught:
        fit = mlsem.cfa(
            M.replace("x1 + x2", "x2 + x1"), DATA.assign(x1=DATA.x1[:5]), missing="fiml"
        )
    assert "rarest are x1 (5 rows)" in str(caught[0].message)
    assert np.isnan(chisq(fit))


def test_rows_of_zero_weight_are_dropped_and_counted():
    data = DATA.assign(w=(1 + DATA.id % 3) * (DATA.index > 99))
    with pytest.warns(
        SemWarning, match="100 of 301 rows were dropped because their weight is zero"
    ):
        fit = mlsem.cfa("g =~ x4 + x5 + x6 + x1", data, sampling_weights="w")
    assert chisq(fit) == pytest.approx(chisq(mlsem.cfa(fit.spec, data[100:], sampling_weights="w")))
