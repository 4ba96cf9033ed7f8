"""Tables in APA style, and how files are written."""

import os
from pathlib import Path

import openpyxl
import pytest

import mlsem
from mlsem import SemError

DATA = mlsem.datasets.holzinger()
HS = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
FIT, ORTHOGONAL = mlsem.cfa(HS, DATA), mlsem.cfa(HS, DATA, orthogonal=True)


def rows(table):
    return {row[0].text: [cell.text for cell in row[1:]] for row in table.rows}


def test_fit_measures_are_rounded_as_the_apa_asks():
    table = rows(mlsem.measures_table(free=FIT, orthogonal=ORTHOGONAL))
    assert table["χ²"] == ["85.31", "153.53"]
    assert table["df"] == ["24", "27"]
    assert table["p"] == ["< .001", "< .001"]
    assert [table[name][0] for name in ("CFI", "RMSEA", "SRMR")] == [".931", ".092", ".065"]


def test_a_scaled_test_is_named_and_never_mixed_with_a_plain_one():
    table = rows(mlsem.measures_table(FIT, mlsem.cfa(HS, DATA, estimator="MLM")))
    assert table["χ²"] == ["85.31", ""]
    assert table["χ² (scaled)"] == ["", "80.87"]


def test_criteria_of_different_data_come_with_a_caution():
    assert "cannot be compared" in mlsem.measures_table(FIT, mlsem.cfa(HS, DATA[:200])).note
    assert "cannot be compared" not in mlsem.measures_table(FIT, ORTHOGONAL).note


def test_estimates():
    table = rows(FIT.estimates_table())
    assert table["visual → x2"] == ["0.55", "0.10", "0.36", "0.75", "< .001", "0.42"]
    assert table["visual → x1"] == ["1.00", "", "", "", "", "0.77"]
    standardized = rows(FIT.estimates_table(standardized=True, parameters="=~", digits=3))
    assert standardized["visual → x1"][:2] == ["0.772", "0.055"]
    assert "Covariances" not in standardized


def test_models_line_up_whichever_way_a_covariance_is_written():
    first, second = mlsem.sem("x1 ~~ x2", DATA), mlsem.sem("x2 ~~ x1; x3 ~ x1", DATA)
    table = rows(mlsem.estimates_table(first, second))
    assert table["x1 ↔ x2"][0] == table["x1 ↔ x2"][4] == "0.41"
    assert table["x1 → x3"][:4] == [""] * 4


def test_groups_get_columns_and_defined_parameters_a_row():
    fit = mlsem.sem("x2 ~ c(a, b)*x1; gap := a - b", DATA, group="school")
    frame = fit.estimates_table(digits=3).to_frame()
    slopes = fit.estimates().query("op == '~'")
    for row in slopes.itertuples():
        assert frame[row.group, "Estimate"][1] == f"{row.est:.3f}"
    assert frame.iloc[-1, 0].startswith("gap :=")


def test_small_units_do_not_round_to_zero():
    fit = mlsem.sem("x2 ~ x1", DATA.assign(x1=DATA["x1"] * 1e4))
    assert rows(fit.estimates_table())["x1 → x2"][:2] == ["0.000030", "0.000006"]


def test_likelihood_ratio_tests():
    table = mlsem.lrt_table(orthogonal=ORTHOGONAL, free=FIT)
    assert [heading for _, heading in table.headings[1:]] == ["free", "orthogonal"]
    assert rows(table)["Δχ²"] == ["", "68.22"]
    assert table == mlsem.lrt_table(mlsem.lrt(orthogonal=ORTHOGONAL, free=FIT))


@pytest.fixture(scope="module")
def odd():
    names = ["<b>", "a_b & 5%", "$x$", '"', "=1+1", "[a|b]"]
    data = DATA.rename(columns={f"x{i}": name for i, name in enumerate(names, 1)})
    fit = mlsem.cfa("f =~ " + " + ".join(f"`{name}`" for name in names), data)
    return mlsem.estimates_table({"=A1": fit, "<i>_": fit})


def test_names_stay_text(odd):
    assert "a_b & 5%" in odd.to_text()
    assert "<b>" not in odd.to_html()
    assert all(x in odd.to_html() for x in ("&lt;b&gt;", "a_b &amp; 5%", "&lt;i&gt;_"))
    latex = (r"\textless{}b\textgreater{}", r"a\_b \& 5\%", r"\$x\$", r"{[}a\textbar{}b{]}")
    assert all(text in odd.to_latex() for text in latex)
    assert all(x in odd.to_markdown() for x in (r"\<b\>", r"a\_b \& 5%", r"\$x\$", r"\[a\|b\]"))


def test_a_workbook_has_numbers_and_no_formula(odd, tmp_path):
    sheet = openpyxl.load_workbook(odd.save(tmp_path / "a.xlsx")).active
    cells = {cell.value: cell for row in sheet for cell in row}
    assert cells["=1+1"].data_type == cells["=A1"].data_type == "s"
    estimate = sheet.cell(cells["f → $x$"].row, 2)
    shown = next(row[1] for row in odd.rows if row[0].text == "f → $x$")
    assert (estimate.value, estimate.number_format) == (pytest.approx(shown.value, 1e-14), "0.00")


@pytest.mark.parametrize("suffix", [".txt", ".md", ".tex", ".html"])
def test_saving(tmp_path, suffix):
    assert "85.31" in FIT.measures_table().save(tmp_path / f"a{suffix}").read_text("utf-8")


def test_a_fit_displays_as_tables_with_its_warnings():
    with pytest.warns(mlsem.SemWarning):
        page = mlsem.cfa(HS, DATA.assign(x1=DATA["x1"].mask(DATA.index < 3)))._repr_html_()
    assert page.count("<table") == 2
    assert "3 of 301 rows were dropped" in page


def test_an_input_is_never_written_over(tmp_path):
    DATA.to_csv(path := tmp_path / "data.txt")
    before = path.read_bytes()
    mlsem.read_data(path)
    os.link(path, tmp_path / "other.txt")
    for name in ("data.txt", "other.txt"):
        with pytest.raises(SemError, match="is an input"):
            FIT.measures_table().save(tmp_path / name)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (old := tmp_path / "a.md").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(SemError, match="No space"):
        FIT.measures_table().save(old)
    assert old.read_text() == "old"
    assert list(tmp_path.iterdir()) == [old]
