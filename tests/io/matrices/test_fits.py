"""Triangles as lavaan's getCov takes them, and the way of a table into a fit."""

import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mlsem
from mlsem import SemError, read_cov
from mlsem.cli.main import main
from tests.examples import holzinger

COV = [[4, 1.5, -1], [1.5, 9, 0.3], [-1, 0.3, 2]]
SCALED = [[4, 3, -0.4], [3, 9, 0.3], [-0.4, 0.3, 1]]
ITEMS, MODEL = ["x1", "x2", "x3", "x4"], "f =~ x1 + x2 + x3 + x4"


@pytest.mark.parametrize(
    ("numbers", "options", "expected"),
    [
        ("\n 4,\n 1.5, 9,\n -1, .3, 2 ", {}, COV),
        ("4 1.5 9 -1 .3 2", {}, COV),
        ("4,1.5,9,-1,.3,2", {}, COV),
        ("4; 1.5 9; -1 .3 2", {}, COV),
        ("\t4 1.5\n\t9\t-1 .3\n2", {}, COV),
        ("4 1.5\n9 -1\n.3 2", {}, COV),
        ([4, 1.5, 9, -1, 0.3, 2], {}, COV),
        ("4 1.5 -1 9\n.3 2", {"lower": False}, COV),
        ("4\n1.5 -1\n9 .3 2", {"lower": False}, COV),
        ("1 .5 1 -.2 .1 1", {"sds": [2, 3, 1]}, SCALED),
        ("1 .5 -.2 1 .1 1", {"sds": [2, 3, 1]}, SCALED),
        (".5\n-.2 .1", {"sds": "2 3 1", "diagonal": False}, SCALED),
        (".5 -.2 .1", {"sds": [2, 3, 1], "diagonal": False, "lower": False}, SCALED),
    ],
)
@pytest.mark.parametrize("names", [["a", "b", "c"], None])
def test_bare_numbers(numbers, options, expected, names):
    table = read_cov(numbers, names=names, **options)
    assert table.columns.tolist() == (names or ["V1", "V2", "V3"])
    assert_allclose(table, expected)


def test_an_upper_triangle_is_read_by_rows():
    table = read_cov(".1 .2 .3 .4 .5 .6", lower=False, diagonal=False)
    assert_allclose(table.iloc[:2], [[1, 0.1, 0.2, 0.3], [0.1, 1, 0.4, 0.5]])


@pytest.mark.parametrize(
    ("numbers", "options", "message"),
    [
        ("4 1.5 9 -1 .3", {"names": [*"abc"]}, "5 numbers .* has 6, or 3"),
        (".5 .2 .1", {}, "2 variables' covariances, or the correlations of 3"),
        ("4 1.5 -1 9 .3 2", {}, "lower=False"),
        ("1 .5 1", {"sds": [1, 2, 3]}, "3 sds for the 2 variables"),
        ("1 .5 1", {"sds": [1, -2]}, "'V2' .* not positive"),
        ("1 .5 1", {"diagonal": "alpha"}, "Did you mean 'alphas'"),
        ("absent 1.txt", {}, "Cannot read 'absent 1.txt'"),
    ],
)
def test_refusals(numbers, options, message):
    with pytest.raises(SemError, match=message):
        read_cov(numbers, **options)


def printed(data):
    rows = data[ITEMS]
    return pd.concat([rows.mean().rename("M"), rows.std().rename("SD"), rows.corr()], axis=1)


def table_of(data):
    return read_cov(printed(data).to_csv(sep="\t"))


def test_the_means_are_used_when_they_are_given_or_needed():
    data, table = holzinger(), pickle.loads(pickle.dumps(table_of(holzinger())))
    for given, options in [
        ({}, {}),
        ({"sample_mean": table}, {"meanstructure": True}),
        ({"sample_mean": table.means}, {"meanstructure": True}),
        ({"meanstructure": True}, {"meanstructure": True}),
    ]:
        fit = mlsem.cfa(MODEL, sample_cov=table, sample_nobs=301, **given)
        assert_frame_equal(fit.estimates(), mlsem.cfa(MODEL, data, **options).estimates())
    line = "i =~ 1*x1 + 1*x2 + 1*x3"
    fit = mlsem.growth(line, sample_cov=table, sample_nobs=301)
    assert_frame_equal(fit.estimates(), mlsem.growth(line, data).estimates())


def test_groups_take_a_table_each():
    data = holzinger()
    groups = dict(list(data.groupby("school", sort=False)))
    given = {"sample_cov": {label: table_of(rows) for label, rows in groups.items()}}
    given["sample_nobs"] = {label: len(rows) for label, rows in groups.items()}
    expected = mlsem.invariance(MODEL, data, group="school").table["chisq"]
    assert_allclose(mlsem.invariance(MODEL, **given).table["chisq"], expected, rtol=1e-6)
    scalar = mlsem.cfa(MODEL, **given, group_equal=["loadings", "intercepts"])
    assert scalar.fit_measures()["chisq"] == pytest.approx(expected["scalar"])


def test_what_is_not_the_means_is_refused():
    table = table_of(holzinger())
    for means, message in [(table.mean(), r"write \.means"), (4 * table, "without means")]:
        with pytest.raises(SemError, match=message):
            mlsem.cfa(MODEL, sample_cov=table, sample_mean=means, sample_nobs=301)


def test_a_missing_sd_stops_only_a_model_that_needs_it():
    table = read_cov("M SD 1 2\n1. x 1.0 2.0\n2. y 2.0 3.0 .50\n3. sex — — .10 .20")
    fit = mlsem.sem("y ~ x", sample_cov=table, sample_nobs=100)
    assert fit.estimates()["est"].iloc[0] == pytest.approx(0.75)
    with pytest.raises(SemError, match="sex"):
        mlsem.sem("y ~ x + sex", sample_cov=table, sample_nobs=100)


def test_a_sheet_keeps_its_numbers_beside_text_with_decimal_commas(tmp_path):
    cells = [["", "SD", 1, 2], ["1. a", 2.125, "–", None], ["2. b", "2,0", "0,50**", "–"]]
    pd.DataFrame(cells).to_excel(tmp_path / "table.xlsx", header=False, index=False)
    assert_allclose(read_cov(tmp_path / "table.xlsx"), [[2.125**2, 2.125], [2.125, 4]])


def test_the_commands_take_a_table(tmp_path, capsys):
    (path := tmp_path / "table.txt").write_text("x .88\ny .50** .79")
    words = ["fit", "y ~ x; y ~ 1", str(path), "--format", "csv", "--sds", "2,3", "--means", "-4,5"]
    assert main(words) == 1
    assert "--sds needs --sample-nobs" in capsys.readouterr().err
    assert main([*words, "--sample-nobs", "100", "--diagonal", "alphas"]) == 0
    rows = [line.split(",") for line in capsys.readouterr().out.splitlines()]
    estimates = [float(row[rows[0].index("est")]) for row in rows[1:3]]
    assert estimates == pytest.approx([0.75, 8])

    printed(holzinger()).to_csv(path)
    assert main(["efa", str(path), "--sample-nobs", "301", "--seed", "1"]) == 0
    assert "x4" in capsys.readouterr().out


@pytest.mark.parametrize("given", [False, True])
def test_the_means_follow_names_in_another_letter_case(given):
    table = read_cov("M SD 1\n1. Stress 1.0 2.0\n2. Sleep 2.0 3.0 .50")
    means = table if given else None
    fit = mlsem.sem("sleep ~ stress + 1", sample_cov=table, sample_mean=means, sample_nobs=100)
    assert fit.estimates()["est"].head(2).tolist() == pytest.approx([0.75, 1.25])
