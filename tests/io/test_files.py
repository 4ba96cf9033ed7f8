"""Text files and workbooks, as people save them: the clean result, or a message with the cause."""

import io
import re
import tracemalloc
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import mlsem
from mlsem import SemError, SemWarning, read_data

CLEAN = mlsem.datasets.holzinger().iloc[140:170].reset_index(drop=True)
CLEAN = CLEAN[["id", "school", "x1", "x2", "x3"]]
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = TEXT.splitlines()
QUESTIONS = (
    'Your number,Your school,"How well,\n\nall told, do you see?","And\nthe cubes?",The rest'
)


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
    "Qualtrics": lines(HEADER, QUESTIONS, ",".join(f'"{{""Id"":""{x}""}}"' for x in CLEAN), *ROWS),
    "questions alone": lines(HEADER, QUESTIONS, *ROWS),
    "quoted empty row": lines(HEADER, *ROWS, '"","","","",""'),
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
    "short row": (lines(HEADER, *ROWS[:3], "9,A,1,2", *ROWS[3:]), "Line 5 .* not have 5 fields"),
    "long row": (lines(HEADER, *ROWS, "9,A,1,5,2,3"), "Line 32 .* not have 5 fields"),
    "gap among spaces": (written(sep=" ") + "9 A  2 3\n", "Line 32 .* not have 5 fields"),
    "a name too few": (lines("id,school,x1,x3", *ROWS), "Line 2 .* not have 4 fields"),
    "footnote": (lines(HEADER, *ROWS, "Source: Holzinger"), "--drop-lines 32"),
    "open quote": (lines(HEADER, *ROWS[:3], '9,A,1,2,"3', *ROWS[3:]), "Line 5 .*quotation"),
    "open quote at the end": (lines(HEADER, *ROWS, '9,"A,1,2,3'), "Line 32 .*quotation"),
    "two in a row": (lines(HEADER, *ROWS * 9, '9,A"B,1,2,"3', '9,A,1,2,"3"'), "stray quotation"),
    "two stray quotes": (lines(HEADER, '9,"A,1,2,3', *ROWS, '9,A",1,2,3'), "Line 2 .*quotation"),
}
AMBIGUOUS = {
    "both marks": ("a;b\n1,5;2\n2.5;3\n", "text '1,5' .*--decimal"),
    "commas among points": ('a,b\n"1,3",2.5\n2,3.5\n', "text '1,3' .*--decimal"),
    "comma or thousands": ('a,b\n"1,234",2\n987,3\n', "'1,234' may be 1.234 or 1234"),
    "the same, beside a list": ('a,b\n"1,234","1,3"\n987,3\n', "'1,234' may be"),
    "point or thousands": ("a;b\n1.234;2\n12.500;3\n", "'1.234' may be 1.234 or 1234"),
    "the same, with a zero": ("a;b\n1.034;2\n12.500;3\n", "'1.034' may be"),
    "the same, in tabs": ("a\tb\n1.034\t2\n987\t3\n", "'1.034' may be"),
    "thousands by commas": ("a;b\n1.234;2,5\n987;3\n", "'1.234' may be"),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_column_stops_only_a_model_that_uses_it(read, form):
    text, message = AMBIGUOUS[form]
    data = read(text)
    assert data["b"].dtype.kind in "fi"
    with pytest.raises(SemError, match=f"Column 'a'.*{message}"):
        mlsem.sem("a ~~ a", data)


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
        ("footnote", {"drop_lines": range(32, 34)}),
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


def test_a_column_may_change_its_kind_far_down(read):
    data = read("a;b;c;d\n" + "1;1;1,05;TRUE\n" * 300_000 + "0,1;16777217;x;\n;3;2;FALSE\n")
    np.testing.assert_array_equal(data["a"].iloc[-3:], [1, 0.1, np.nan])
    assert data["b"].iloc[-3:].tolist() == [1, 16777217, 3]
    assert data["c"].iloc[[0, -3, -2, -1]].tolist() == ["1.05", "1.05", "x", "2"]
    np.testing.assert_array_equal(data["d"].iloc[-3:], [1, np.nan, 0])


def test_ratings_keep_their_values_and_a_type_that_cannot_overflow(read):
    data = read("a,b,c,d\n" + "1,1,1,1\n7,2,2,2\n" * 40_000 + "5,300,,0.1\n5,-70000,3,2\n")
    assert data.dtypes.tolist() == ["int64", "int64", "float64", "float64"]
    np.testing.assert_array_equal(
        data.tail(3), [[7, 2, 2, 2], [5, 300, np.nan, 0.1], [5, -70000, 3, 2]]
    )


def test_lines_are_counted_past_cells_of_several_lines(read):
    text = "a,b,c\n" + '1,"two\nlines",3\n2,5" tall,4\n' * 200 + "1,2\n" + '1,"x\ny",2\n'
    with pytest.raises(SemError, match="Line 602 "):
        read(text, columns=["a"])
    assert read(text, drop_lines=[602, 603])["b"].tolist() == ["two\nlines", '5" tall'] * 200


def test_a_last_cell_may_end_in_a_line_break(read):
    assert read('a,b\n1,"x\n"\n2,y\n')["b"].tolist() == ["x", "y"]


def test_a_survey_whose_answers_are_words(read):
    top = 'When,Progress,Q1\nWhen,Progress,"How\nso?"\n"{""a"":1}","{""b"":1}","{""c"":1}"\n'
    assert read(top + "2024-01-01 10:00,100,Not at all\n" * 9)["Progress"].tolist() == [100] * 9


def test_row_names_from_r(read):
    assert read('"a" "b"\n"1" 5 6\n"2" 7 8\n')["a"].tolist() == [5, 7]


def test_a_group_may_be_called_total(read):
    assert len(read("g,x\n" + "part,1\n" * 300 + "total,2\n" * 9)) == 309


HOLZINGER = mlsem.datasets.holzinger()[["id", "x1", "x2", "x3"]]
RATINGS = (HOLZINGER.round().clip(1, 7)).assign(id=HOLZINGER["id"]).astype(int)


@pytest.mark.parametrize("data", [HOLZINGER, RATINGS, HOLZINGER.mask(HOLZINGER % 1 == 0.5)])
@pytest.mark.parametrize("label", ["", "Średnia"])
@pytest.mark.parametrize(
    ("statistics", "decimals"),
    [
        (["sum"], 0),
        (["mean"], 2),
        (["std"], 12),
        (["mean", "std"], 1),
        (["count", "min", "max", "median", "mean", "skew", "std"], 3),
    ],
)
def test_closing_rows_are_known_by_their_arithmetic(read, data, label, statistics, decimals):
    closing = data.agg(statistics).round(decimals).assign(id=label)
    text = data.to_csv(index=False, sep=";", decimal=",") + ";;;\n"
    text += closing.to_csv(index=False, header=False, sep=";", decimal=",")
    with pytest.warns(SemWarning, match=r"Line 304\b.* is left out"):
        assert_frame_equal(read(text), data, check_dtype=False)


@pytest.mark.parametrize("counted", [True, False])
def test_closing_rows_beside_missing_value_codes(read, counted):
    data = HOLZINGER.drop(columns="id").mask(lambda x: x % 1 == 0.5)
    coded = data.fillna(-99)
    means = (coded if counted else data).agg(["mean"])
    with pytest.warns(SemWarning, match="Line 303 "):
        assert_frame_equal(read(pd.concat([coded, means]).to_csv(index=False), na=-99), data)


def test_a_total_that_is_out_of_date_is_known_too(read):
    with pytest.warns(SemWarning, match="Line 32 .* is left out"):
        assert_frame_equal(
            read(lines(HEADER, *ROWS, "Razem,,150,180,66")), CLEAN, check_dtype=False
        )


ITEMS = mlsem.datasets.holzinger()[["school", "x1", "x2", "x3", "x4"]].set_index("school")
BY_SCHOOL = pd.concat(rows.agg(["mean", "std"]) for _, rows in ITEMS.groupby("school"))


@pytest.mark.parametrize(
    ("cases", "closing", "label"),
    [
        (ITEMS.round(1), ITEMS.agg(["mean", "std"]), None),
        (ITEMS[5:], ITEMS.agg(["mean", "std"]).round(3), None),
        (ITEMS[20:], ITEMS.agg(["mean", "std"]).round(2), "Średnia"),
        (ITEMS[20:], ITEMS.agg(["mean"]).round(2), "Średnia"),
        (ITEMS, BY_SCHOOL.round(2), "平均"),
        (ITEMS, ITEMS.agg(["count"]), None),
        (ITEMS[20:], ITEMS.agg(["count"]), "N"),
        (ITEMS, ITEMS.agg(["min", "max"]), "Rango"),
    ],
)
def test_closing_rows_that_are_only_near_or_are_labelled(read, cases, closing, label):
    rows = pd.concat([cases, closing], ignore_index=True)
    if label:
        rows["id"] = [*range(len(cases)), *[label] * len(closing)]
    with pytest.warns(SemWarning, match=rf"Line {len(cases) + 2}\b.* is left out"):
        data = read(rows.to_csv(index=False))
    np.testing.assert_allclose(data[ITEMS.columns], cases)


def test_an_empty_row_sets_closing_rows_apart(read):
    closing = BY_SCHOOL.round(2).to_csv(index=False, header=False)
    with pytest.warns(SemWarning, match="Line 304, 305, 306, 307 "):
        assert len(read(ITEMS.to_csv(index=False) + "\n" + closing)) == 301


def test_ordinary_last_cases_are_no_summaries(read):
    rng = np.random.default_rng(0)
    ratings = pd.DataFrame(rng.integers(1, 6, (200, 25))).add_prefix("q")
    ratings.iloc[-2], ratings.iloc[-1] = 3, 1  # as the means and the SDs round
    assert len(read(ratings.to_csv(index=False))) == 200
    for _ in range(30):
        answers = pd.DataFrame((rng.random((10, 3)) < 0.85).astype(int), columns=[*"abc"])
        assert len(read(answers.to_csv(index=False))) == 10
    for size in range(6, 301, 7):
        assert len(read(HOLZINGER.iloc[:size, 1:].round(1).to_csv(index=False))) == size


def test_columns_that_no_model_uses_cannot_stop_a_fit(read):
    odd = {"picks": "1,3", "pay": "1,234", "state": ["MN"] * 29 + ["SD"], "ok": ["no", "No"] * 15}
    for sep in ",;\t":
        data = read(pd.concat([pd.DataFrame(odd), CLEAN], axis=1).to_csv(index=False, sep=sep))
        assert_frame_equal(data[CLEAN.columns], CLEAN)
        assert data["picks"][0] == "1,3"
        assert not mlsem.sem("x1 ~ x2", data).warnings


LABELS = {
    "dotted": [f"{1 + i // 15}.{1 + i % 15}" for i in range(30)],
    "long": [str(10**17 + i) for i in range(30)],
    "zeros": ["0" * (i % 3) + str(1 + i // 3) for i in range(30)],
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("kind", LABELS)
def test_labels_stay_distinct(tmp_path, kind, suffix):
    data = HOLZINGER.assign(id=[*np.repeat(LABELS[kind], 10), None])
    path = tmp_path / f"a.{suffix}"
    if (kind, suffix) == ("long", "parquet"):
        numbers = [label and int(label) for label in [*data["id"][:-1], None]]
        pq.write_table(pa.table({**data.to_dict("list"), "id": numbers}), path)
    else:
        getattr(data, "to_" + suffix.replace("xlsx", "excel"))(path, index=False)
    with pytest.warns(SemWarning):
        fits = [
            mlsem.sem("x1 ~ x2", each, cluster="id")
            for each in (read_data(path), data.assign(id=[*np.repeat(range(30), 10), None]))
        ]
    assert_frame_equal(fits[0].estimates(), fits[1].estimates())
    assert read_data(path)["id"].nunique() == 30


def test_dotted_labels_stay_distinct_below_the_first_rows(read):
    labels = [*map(str, range(1, 11)), *(f"11.{i}" for i in range(1, 21))]
    data = pd.DataFrame({"id": np.repeat(labels, 30), "dose": [0.0] * 899 + [1.1]})
    assert_frame_equal(read(data.to_csv(index=False)), data, check_dtype=False)


def test_numbers_in_two_spellings_stay_numbers(read):
    data = read("a,b\n3,2.5\n3.0,2.50\n1.5,2.05\n")
    assert data.to_dict("list") == {"a": [3, 3, 1.5], "b": [2.5, 2.5, 2.05]}


def test_labels_that_floats_have_merged_are_refused():
    with pytest.raises(SemError, match=r"too long for a float.*as text"):
        mlsem.sem("x1 ~ x2", HOLZINGER.assign(id=HOLZINGER["id"] + 1e17), cluster="id")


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
    data = read(TEXT.replace("Pasteur", typed, 5))
    for model, options in [("x1 ~ school", {}), ("x1 ~ x2", {"group": "school"})]:
        with pytest.warns(SemWarning, match=f"both '{typed}' and 'Pasteur'"):
            mlsem.sem(model, data, **options)
    with pytest.raises(SemError, match=f"1 usable rows .* both '{typed}' and 'Pasteur'"):
        mlsem.sem("x1 ~ x2", read(TEXT.replace("Pasteur", typed, 1)), group="school")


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
        ("a.csv", {"columns": ["xx1"]}, "Did you mean 'x1'"),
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


@pytest.mark.parametrize("decimal", [",", None])
def test_typed_cells_are_never_parsed_again(tmp_path, decimal):
    rows = [["a", "b", "c"], [2.125, "12,5", 1.125], [3.5, "7", "2,5"]]
    data = read_data(workbook(tmp_path / "a.xlsx", data=rows), decimal=decimal)
    assert data.to_dict("list") == {"a": [2.125, 3.5], "b": [12.5, 7], "c": [1.125, 2.5]}


def test_a_formula_counts_only_by_its_saved_value(tmp_path):
    rows = [["a", "b", "c"], [1, 2, "=A2"], [2, 1, "=A3"], [4, 5, 6], [3, 3, 1]]
    data = read_data(path := workbook(tmp_path / "a.xlsx", data=rows))
    assert mlsem.sem("a ~ b", data).nobs == 4
    with pytest.raises(SemError, match="cell C2 has a formula with no saved value"):
        mlsem.sem("a ~ c", data)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            content = re.sub(rb"<f>A2</f><v ?(/>|></v>)", b"<f>A2</f><v>1</v>", old.read(name))
            new.writestr(name, content.replace(b'<c r="C3"', b'<c r="C3" t="str"'))
    np.testing.assert_array_equal(read_data(tmp_path / "b.xlsx")["c"], [1, np.nan, 6, 1])


def test_merged_cells_are_named_if_their_column_is_used(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["Tests"], CLEAN.columns, *CLEAN.to_numpy()])
    book = openpyxl.load_workbook(path)
    for cells in ("A1:E1", "B3:B18", "E4:E5"):
        book["data"].merge_cells(cells)
    book.save(path)
    data = read_data(path)
    assert mlsem.sem("x1 ~ x2", data).nobs == 30
    for model, options, cells in [
        ("x1 ~ x3", {}, "E4:E5"),
        ("x1 ~ school", {}, "B3:B18"),
        ("x1 ~ x2", {"group": "school"}, "B3:B18"),
        ("x1 ~ x2", {"cluster": "school"}, "B3:B18"),
    ]:
        with pytest.raises(SemError, match=f"{cells} are merged"):
            mlsem.sem(model, data, **options)
