"""Covariance matrices in files."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mlsem
from mlsem import SemError, read_cov

COV = pd.DataFrame([[4, 1.5, -1], [1.5, 9, 0], [-1, 0, 2]], [*"abc"], [*"abc"], float)
FORMS = {
    "square": COV.to_csv(),
    "named corner": COV.to_csv(index_label="variable"),
    "names above": COV.to_csv(index=False, sep="\t"),
    "names beside": COV.to_csv(header=False),
    "printed": COV.to_string(),
    "triangle": "a b c\n4\n1.5 9\n-1 0 2\n",
    "triangle, names beside": "a 4\nb 1.5 9\nc -1 .0 2\n",
    "triangle with blanks": ",a,b,c\na,4,,\nb,1.5,9,\nc,-1,0,2\n",
    "triangle with NA": "a,b,c\n4,NA,NA\n1.5,9,NA\n-1,0,2\n",
    "upper triangle with blanks": "a,b,c\n4,1.5,-1\n,9,0\n,,2\n",
    "upper triangle": "a b c\n4 1.5 -1\n9 0\n2\n",
    "decimal commas": "a;b;c\n4,0\n1,5;9,0\n-1,0;0,0;2,0\n",
    "title": "\ufeffTable 1\r\n\r\na,b,c\r\n4\r\n1.5,9\r\n−1,0,2\r\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "cov.txt").write_bytes(text.encode())
        return read_cov(tmp_path / "cov.txt", **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form):
    assert_frame_equal(read(FORMS[form]), COV)


def test_the_header_may_be_in_another_letter_case(read):
    rows = "x1,4\nx2,1.5,9\nx3,-1,0,2\n"
    assert read(",X1,X2,X3\n" + rows).to_numpy().tolist() == COV.to_numpy().tolist()
    with pytest.raises(SemError, match="differ from its columns"):
        read(",X2,X1,X3\n" + rows)


def test_names_by_option(read):
    assert_frame_equal(read("4\n1.5 9\n-1 0 2\n", names=[*"abc"]), COV)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4\n1.5 9\n-1 0 2\n", "--names"),
        ("a b c\n1.5\n-1 0\n", r"\(b, a\) is 1.5"),
        ("a b c\n4\n1.5 9\n-1 2\n", "Line 4 .* lacks value 3"),
        (",a,b,c\nb,4\na,1.5,9\nc,-1,0,2\n", "differ from its columns"),
        (",a,b,c\na,4\nb,1.5,9\nc,-1,0,2\nSD,2,3,1\n", "not the roots"),
        (",a,b\na,about 4\nb,1,9\n", "Line 2 .* text 'about 4'"),
        ("a b\n4 2 3\n2 5 6\n", "more than 2 values"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(SemError, match=message):
        read(text)


def test_a_matrix_from_a_workbook_gives_the_fit_of_the_rows(tmp_path):
    data, model = mlsem.datasets.holzinger(), "f =~ x1 + x2 + x3 + x4"
    data.filter(like="x").cov().to_excel(tmp_path / "cov.xlsx")
    fit = mlsem.cfa(model, sample_cov=read_cov(tmp_path / "cov.xlsx"), sample_nobs=301)
    assert_frame_equal(fit.estimates(), mlsem.cfa(model, data).estimates())
