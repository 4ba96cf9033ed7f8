import pickle

import numpy as np
import pandas as pd
import pytest

import mlsem
from mlsem import SemError, SemWarning
from tests.examples import ITEMS, M, holzinger, incomplete, mixed

DATA = holzinger()
FIT = mlsem.cfa(M, DATA)


@pytest.mark.parametrize(
    "line",
    [
        "  Test statistic                                85.306",
        "  Comparative Fit Index (CFI)                    0.931",
        "  Akaike (AIC)                                7517.490",
        "  P-value H_0: RMSEA >= 0.080                    0.840",
        "                   Estimate  Std.Err  z-value  P(>|z|)   Std.lv  Std.all",
        "    x1                1.000                               0.900    0.772",
        "    x2                0.554    0.100    5.554    0.000    0.498    0.424",
        "   .x1                0.549    0.114    4.833    0.000    0.549    0.404",
    ],
)
def test_lines_are_where_a_lavaan_user_expects(line):
    assert line in FIT.summary().splitlines()


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (DATA, {"group": "school"}, ["Group 2 [Grant-White]:", "Test statistic for each group"]),
        (DATA, {"estimator": "MLMV"}, ["Scaled", "Shift parameter", "Robust RMSEA"]),
        (incomplete(), {"missing": "fiml"}, ["missing patterns", "Robust Comparative Fit Index"]),
        (mixed(), {"ordered": ITEMS[:6]}, ["WLSMV", "Thresholds:", "x4|t3"]),
        (DATA, {"ranks": True}, ["ML on ranks"]),
        (DATA, {"estimator": "ULS"}, ["Browne's"]),
    ],
)
def test_each_kind_of_fit_has_its_sections(data, options, words):
    text = mlsem.cfa(M, data, **options).summary(rsquare=True, ci=True)
    assert [word for word in [*words, "R-Square", "ci.lower"] if word not in text] == []


def test_tiny_units_do_not_print_as_zero():
    assert "5.49e-07" in mlsem.cfa(M, DATA[ITEMS] / 1000).summary()


def test_tables_are_labelled_and_numeric():
    table = FIT.estimates()
    assert " ".join(table) == "lhs op rhs label est se z pvalue ci_lower ci_upper std_lv std_all"
    assert list(table.select_dtypes(float)) == list(table)[4:]
    assert FIT.vcov().loc["f =~ x2", "f =~ x2"] == pytest.approx(table.se[1] ** 2)
    np.testing.assert_allclose(FIT.implied() + FIT.residuals(), DATA[ITEMS].cov(ddof=0))
    assert FIT.implied("cor", latent=True).loc["f", "g"] == pytest.approx(0.4585, abs=1e-4)
    assert FIT.estimates(level=0.5).ci_upper[1] == pytest.approx(
        table.est[1] + 0.67449 * table.se[1]
    )
    with pytest.raises(SemError, match="Did you mean 'rmsea'"):
        FIT.fit_measures("rmsae")


def test_a_fit_survives_pickling():
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(FIT)).estimates(), FIT.estimates())


def test_models_side_by_side():
    table = mlsem.fit_table(three=FIT, none=mlsem.cfa(M, DATA, orthogonal=True))
    assert table.loc["df"].to_dict() == {"three": 24, "none": 27}
    with pytest.warns(SemWarning, match="AIC and BIC cannot be compared"):
        mlsem.fit_table(FIT, mlsem.cfa(M, DATA.head(200)))


def test_other_results_display_as_tables_with_names_as_text():
    data = DATA.rename(columns={"x3": "<b>"})
    steps = mlsem.invariance(M.replace("x3", "`<b>`"), data, group="school")
    for result in (steps, mlsem.efa(data[["<b>", *ITEMS[3:6]]], 1)):
        page = result._repr_html_()
        assert "<table" in page
        assert "&lt;b&gt;" in page
        assert "<b>" not in page
