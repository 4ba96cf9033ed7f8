"""Text files and workbooks, as people save them: the clean result, or a message with the cause."""

import io
import re
import tracemalloc
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mlsem
from mlsem import SemError, SemWarning, read_data

CLEAN = mlsem.datasets.holzinger().iloc[140:170].reset_index(drop=True)
CLEAN = CLEAN[["id", "school", "x1", "x2", "x3"]]
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = TEXT.splitlines()


def written(**options):
    return CLEAN.to_csv(index=False, lineterminator="\n", **options)


def lines(*parts):
    return "\n".join(parts) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.csv", saved_as="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read_data(tmp_path / name, **options)

    return read


SAME = {
    "plain": TEXT,
    "byte-order mark": "\ufeff" + written(quoting=1),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "tabs": written(sep="\t"),
    "bars": written(sep="|"),
    "spaces": written(sep=" "),
    "aligned": CLEAN.to_string(index=False, float_format=str),
    "semicolons": written(sep=";"),
    "semicolons, decimal commas": written(sep=";", decimal=","),
    "tabs, decimal commas": written(sep="\t", decimal=","),
    "spaces, decimal commas": written(sep=" ", decimal=","),
    "quoted decimal commas": written(decimal=","),
    "space after separator": TEXT.replace(",", ", "),
    "padded cells": TEXT.replace(",", " ,\u00a0"),
    "blank rows": lines("", HEADER, "", *ROWS[:5], "   ", ",,,,", *ROWS[5:], ",,,,", ""),
    "title": lines("Mental tests, 1939", "", HEADER, *ROWS),
    "padded title": lines("Mental tests,,,,", "Exported,2024,,,", ",,,,", HEADER, *ROWS),
    "title over spaces": "Scores of 30 children in the two schools\n" + written(sep=" "),
    "comment": lines("# made by a script", HEADER, *ROWS),
    "names of blocks": lines("Child,,Tests,,", HEADER, *ROWS),
    "Excel's hint": "sep=;\n" + written(sep=";"),
    "empty last column": TEXT.replace("\n", ",\n"),
    "separator ends the rows": lines(HEADER, *(row + "," for row in ROWS)),
    "separator ends the header": lines(HEADER + ",", *ROWS),
    "exponents": written(float_format="%.10E"),
}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_give_the_clean_table(read, form):
    assert_frame_equal(read(SAME[form]), CLEAN)


REFUSED = {
    "empty": ("", "is empty"),
    "only names": (HEADER, "no rows"),
    "no names": (lines(*ROWS), "Line 1 .* has numbers .*--names"),
    "units": (lines(HEADER, "no.,name,pts,pts,pts", *ROWS), "--drop-lines 2.*--header-line 2"),
    "two headers": (lines("a,b,c,d,e", HEADER, *ROWS), "more than one row of text"),
    "short row": (lines(HEADER, *ROWS[:3], "9,A,1,2", *ROWS[3:]), "Line 5 .* 4 field"),
    "long row": (lines(HEADER, *ROWS, "9,A,1,5,2,3"), "Line 32 .* 6 field"),
    "gap among spaces": (written(sep=" ") + "9 A  2 3\n", "Line 32 .* 4 field"),
    "a name too few": (lines("id,school,x1,x3", *ROWS), "5 field.* for 4 names"),
    "footnote": (lines(HEADER, *ROWS, "Source: Holzinger"), "--drop-lines 32"),
    "totals": (lines(HEADER, *ROWS, "Total,,150,180,66"), "summary.*--drop-lines 32"),
    "means and SDs": (lines(HEADER, *ROWS, ",Mean,5,6,2", ",SD,1,1,1"), "--drop-lines 32,33"),
    "open quote": (lines(HEADER, *ROWS[:3], '9,A,1,2,"3', *ROWS[3:]), "line 5 .*quotation"),
    "two stray quotes": (lines(HEADER, '9,"A,1,2,3', *ROWS, '9,A",1,2,3'), "line 2 .*quotation"),
    "both marks": ("a;b\n1,5;2\n2.5;3\n", "both decimal commas .*--decimal"),
    "comma or thousands": ('a,b\n"1,234",2\n987,3\n', "'1,234' may be 1.234 or 1234"),
    "point or thousands": ("a;b\n1.234;2\n12.500;3\n", "'1.234' may be 1.234 or 1234"),
    "the same, in tabs": ("a\tb\n1.234\t2\n987\t3\n", "'1.234' may be"),
    "thousands by commas": ("a;b\n1.234;2,5\n987;3\n", "'1.234' may be"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_doubtful_forms_name_their_cause(read, form):
    text, message = REFUSED[form]
    with pytest.raises(SemError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("no names", {"names": CLEAN.columns}),
        ("units", {"drop_lines": 2}),
        ("two headers", {"header_line": 2}),
        ("a name too few", {"header_line": 1, "names": CLEAN.columns}),
        ("short row", {"drop_lines": [5]}),
        ("means and SDs", {"drop_lines": range(32, 34)}),
    ],
)
def test_the_option_in_the_message_settles_it(read, form, options):
    assert_frame_equal(read(REFUSED[form][0], **options), CLEAN)


def test_thousands(read):
    assert read("a;b\n1.234;2\n987;3\n", decimal=",")["a"].tolist() == [1234, 987]
    assert read("a;b\n1.234;2\n987;3\n", decimal=".")["a"].tolist() == [1.234, 987]
    assert read("a;b\n1.234,5;2\n1 987;3\n")["a"].tolist() == [1234.5, 1987]
    assert read('a,b\n"1,234.5",2\n−7,3\n')["a"].tolist() == [1234.5, -7]


def test_a_decimal_comma_far_down_is_found(read):
    assert read("a;b\n" + "1;2\n2;1\n" * 500 + "1,5;3\n")["a"].iloc[-1] == 1.5


def test_a_slipped_row_is_found_outside_the_chosen_columns(read):
    with pytest.raises(SemError, match="Line 1002"):
        read("a,b,c\n" + "1,2,3\n" * 1000 + "1,2,5,3\n", columns=["a", "b"])


def test_a_column_may_change_its_kind_between_chunks(read, monkeypatch):
    monkeypatch.setattr("mlsem.data.reading.cells._CHUNK", 8)
    data = read("a;b;c;d\n" + "1;1;1,125;TRUE\n" * 6 + "0,1;16777217;x;\n;3;2;FALSE\n")
    np.testing.assert_array_equal(data["a"], [1] * 6 + [0.1, np.nan])
    assert data["b"].tolist() == [1] * 6 + [16777217, 3]
    assert data["c"].tolist() == ["1.125"] * 6 + ["x", "2"]
    np.testing.assert_array_equal(data["d"], [1] * 6 + [np.nan, 0])


def test_row_names_from_r(read):
    assert read('"a" "b"\n"1" 5 6\n"2" 7 8\n')["a"].tolist() == [5, 7]


def test_a_group_may_be_called_total(read):
    assert len(read("g,x\n" + "part,1\n" * 300 + "total,2\n" * 9)) == 309


def test_totals_without_a_label_are_doubted(read):
    sums = ",".join(map(str, CLEAN[["x1", "x2", "x3"]].sum()))
    with pytest.warns(SemWarning, match="Line 32 .* sum"):
        read(lines(HEADER, *ROWS, f",,{sums}"))


@pytest.mark.parametrize("mark", ["NA", ".", "", " NA ", "n/a", "NaN", "#N/A", "#NULL!"])
@pytest.mark.parametrize(("sep", "number"), [(",", "1.5"), (";", "1,5")])
def test_marks_of_missing_values(read, mark, sep, number):
    data = read(lines(f"a{sep}b", f"{mark}{sep}2", f"{number}{sep}3"))
    np.testing.assert_array_equal(data["a"], [np.nan, 1.5])


def test_declared_codes(read):
    text = "a;b;c\n-99;-99,00;refused\n1,5;9;2,125\n9;1;3\n"
    expected = pd.DataFrame({"a": [np.nan, 1.5, 9], "b": [np.nan, 9, 1], "c": [np.nan, 2.125, 3]})
    assert_frame_equal(read(text, na=[-99, "refused"]), expected)
    assert read(text, na={"b": 9}).count().tolist() == [3, 2, 3]
    with pytest.raises(SemError, match="'d' is not a column"):
        read(text, na={"d": 9})


def test_text_stays_text(read):
    accent = unicodedata.normalize("NFD", "é")
    data = read(f'g,n,t\nNone,1,TRUE\n{accent} ,2,\né,3,false\n"two\nlines, too",4,TRUE\n')
    assert data["g"].tolist() == ["None", "é", "é", "two\nlines, too"]
    np.testing.assert_array_equal(data["t"], [1, np.nan, 0, 1])


@pytest.mark.parametrize("typed", ["PASTEUR", "Pasteur.", "Ｐａｓｔｅｕｒ"])
def test_a_label_in_two_spellings_is_doubted(read, typed):
    with pytest.warns(SemWarning, match=f"both '{typed}' and 'Pasteur'"):
        read(TEXT.replace("Pasteur", typed, 1))


def test_a_stray_text_is_kept_for_the_fit_to_name(read):
    data = read(written(sep=";", decimal=",") + "9;A;about 3;2,5;1\n")
    with pytest.raises(SemError, match="'x1' has the text 'about 3'"):
        mlsem.cfa("f =~ x1 + x2 + x3", data)


def test_repeated_names_are_not_renamed(read):
    assert read("a,a,b\n1,2,3\n").columns.tolist() == ["a", "a", "b"]
    with pytest.raises(SemError, match="2 columns named 'a'"):
        read("a,a,b\n1,2,3\n", columns=["a"])


def test_a_row_that_is_empty_only_in_the_chosen_column_stays(read):
    data = read("a,b,c,d\n1,,1,1\n2,5,2,3\n", columns="b")
    assert_frame_equal(data, pd.DataFrame({"b": [np.nan, 5]}))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_never_guessed(read, encoding):
    with pytest.raises(SemError, match=r"not UTF-8 text.*--encoding"):
        read("größe,b\n1,2\n", saved_as=encoding)
    assert read("größe,b\n1,2\n", saved_as=encoding, encoding=encoding).columns[0] == "größe"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.csv", {"seperator": ";"}, "no option 'seperator'"),
        ("a.csv", {"sheet": "x"}, "sheet is not for text"),
        ("a.csv", {"value_labels": True}, "value_labels is not for text"),
        ("a.csv", {"sep": "ab"}, "one character"),
        ("a.csv", {"header_line": 0}, "at least 1"),
        ("a.csv", {"encoding": "klingon"}, "klingon"),
        ("a.csv", {"columns": ["X1"]}, "Did you mean 'x1'"),
        ("a.xls", {}, "not supported"),
        *((f"a.{x}", {}, f"Cannot read .*a.{x}") for x in ("xlsx", "sav", "dta", "parquet")),
    ],
)
def test_refusals(read, name, options, message):
    with pytest.raises(SemError, match=message):
        read(TEXT, name, **options)


def test_absent_file_and_folder(tmp_path):
    for path in (tmp_path / "none.sav", tmp_path):
        with pytest.raises(SemError, match=f"Cannot read '{re.escape(str(path))}'"):
            read_data(path)


def test_unused_columns_take_no_memory(tmp_path):
    block = io.StringIO()
    np.savetxt(block, np.random.default_rng(0).normal(size=(100, 200)), "%.6f", ",")
    path = tmp_path / "wide.csv"
    path.write_text(",".join(f"v{j}" for j in range(200)) + "\n" + block.getvalue() * 100)
    tracemalloc.start()
    data = read_data(path, columns=["v3", "v150"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.shape == (10_000, 2)
    assert peak < path.stat().st_size / 2


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


def test_workbook_with_a_title_a_margin_and_numbers_as_text(tmp_path):
    rows = [[None, *row] for row in [CLEAN.columns, *CLEAN.to_numpy().tolist()]]
    rows[3][3] = f" {rows[3][3]}"
    path = workbook(tmp_path / "a.XLSX", data=[["Mental tests"], [], *rows[:9], [], *rows[9:]])
    assert_frame_equal(read_data(path), CLEAN)


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", first=[["a"], [1]], second=[["a"], [2]])
    with pytest.raises(SemError, match=r"first, second.*--sheet"):
        read_data(path)
    assert read_data(path, sheet="second")["a"].tolist() == [2]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    path = workbook(tmp_path / "a.xlsx", notes=[["a", "the age"]], data=[["a"], [2]])
    assert read_data(path)["a"].tolist() == [2]


def test_a_formula_error_is_not_a_missing_value(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1, 2], ["#DIV/0!", 3], [4, 5]])
    assert read_data(path)["a"].notna().all()
