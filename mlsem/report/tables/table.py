"""A finished table, and its forms: text, Markdown, LaTeX, HTML and a workbook."""

import html
import io
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mlsem.errors import require
from mlsem.report.output import PathLike, check_output, write_whole
from mlsem.report.text import Text

SUFFIXES = (".txt", ".md", ".tex", ".html", ".xlsx")
CSS = """\
table.apa { border-collapse: collapse; border-top: 1px solid; border-bottom: 1px solid; }
table.apa th, table.apa td { padding: .15em .6em; text-align: right; }
table.apa td { white-space: nowrap; }
table.apa th { font-weight: normal; vertical-align: bottom; border-bottom: 1px solid; }
table.apa th[colspan] { text-align: center; }
table.apa th:empty { border-bottom: none; }
table.apa tr > :first-child { text-align: left; }
table.apa tr:has(td + td):not(:has(td + td:not(:empty))) td { font-weight: bold; }
"""
_SYMBOLS = {"χ": r"\chi", "²": "^2", "Δ": r"\Delta", "β": r"\beta", "−": "-"}
_SYMBOLS |= {"→": r"\rightarrow", "↔": r"\leftrightarrow"}
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # after a row's end, these would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"—": "---", "\n": " "}
    | {char: rf"\ensuremath{{{name}}}" for char, name in _SYMBOLS.items()}
)


class Cell(NamedTuple):
    """What a cell shows, and the unrounded number behind it, if any."""

    text: str
    value: float = math.nan


@dataclass(frozen=True, repr=False)
class Table:
    """A table in APA style. It prints as text, and displays as a table in Jupyter.

    Attributes
    ----------
    title, note : str
        The texts above and below it.
    headings : sequence of (str, str)
        Each column's spanner, which may be empty, and its own heading.
    rows : sequence of sequences of Cell
        A row of one cell opens a section.
    """

    title: str
    headings: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    @property
    def _spanned(self) -> bool:
        return any(spanner for spanner, _ in self.headings)

    def _texts(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        blanks = [""] * len(self.headings)
        return [[escape(cell.text) for cell in row] + blanks[len(row) :] for row in self.rows]

    def _frame(self, escape: Callable[[str], str] = str) -> pd.DataFrame:
        pairs = [(escape(spanner), escape(heading)) for spanner, heading in self.headings]
        columns = pd.MultiIndex.from_tuples(pairs) if self._spanned else [x for _, x in pairs]
        return pd.DataFrame(self._texts(escape), columns=columns, dtype=object)

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as they are shown."""
        return self._frame()

    def _tabulated(self, rows: list[list[str]], headers: list[str], form: str) -> str:
        tabulate = require("tabulate", "report", "Writing a table as text")
        align = ["left"] + ["right"] * (len(headers) - 1)
        return tabulate.tabulate(rows, headers, form, colalign=align, disable_numparse=True)

    def to_text(self) -> str:
        """Return plain text in aligned columns."""
        headers = [heading for _, heading in self.headings]
        if self._spanned:
            spanners = ["", *(spanner for spanner, _ in self.headings)]
            firsts = ["" if a == b else b for a, b in itertools.pairwise(spanners)]
            headers = [f"{x or chr(160)}\n{y}" for x, y in zip(firsts, headers, strict=True)]
        body = self._tabulated(self._texts(), headers, "simple").replace(chr(160), " ")
        note = textwrap.fill(f"Note. {self.note}", 88) if self.note else ""
        return Text("\n\n".join(filter(None, (self.title, body, note))))

    def to_markdown(self) -> str:
        """Return a pipe table, as GitHub, Pandoc and Quarto read it."""
        headers = [_markdown(": ".join(filter(None, pair))) for pair in self.headings]
        rows = self._texts(_markdown)
        for row, cells in zip(rows, self.rows, strict=True):
            row[0] = f"**{row[0]}**" if len(cells) == 1 else row[0]
        note = f"\n\n*Note.* {_markdown(self.note)}" if self.note else ""
        return Text(f"*{_markdown(self.title)}*\n\n{self._tabulated(rows, headers, 'pipe')}{note}")

    def to_latex(self) -> str:
        """Return a `table` environment, which needs the package booktabs."""
        require("jinja2", "report", "Writing a table as LaTeX")
        frame = self._frame(_latex)
        for i in (i for i, row in enumerate(self.rows) if len(row) == 1):
            frame.iloc[i, 0] = rf"\textbf{{{frame.iloc[i, 0]}}}"
        columns = "l" + "r" * (len(self.headings) - 1)
        body = frame.to_latex(index=False, column_format=columns, multicolumn_format="c")
        note = f"\n\\smallskip\n\\textit{{Note.}} {_latex(self.note)}\n" if self.note else ""
        return Text(
            f"\\begin{{table}}\n\\caption{{{_latex(self.title)}}}\n\\small\n{body}{note}\\end{{table}}"
        )

    def to_html(self, styled: bool = True) -> str:
        """Return a piece of HTML, with its style sheet unless `styled` is false."""
        body = self._frame().to_html(index=False, border=0, classes="apa", escape=True)
        note = f"\n<p><i>Note.</i> {html.escape(self.note)}</p>" if self.note else ""
        title = f"<p><i>{html.escape(self.title)}</i></p>\n" if self.title else ""
        return Text(f"<style>\n{CSS}</style>\n" * styled + title + body + note)

    def save(self, path: PathLike) -> Path:
        """Write a .txt, .md, .tex, .html or .xlsx file. A workbook keeps the numbers unrounded."""
        return save_tables([self], path)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _latex(text: str) -> str:
    return text.translate(_LATEX)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~^@]", r"\\\g<0>", text.replace("\n", " "))


def rendered(tables: Sequence[Table], form: str) -> str:
    """Write tables one below another, as "text", "markdown", "latex" or "html"."""
    return "\n\n".join(getattr(table, f"to_{form}")() for table in tables) + "\n"


def save_tables(tables: Sequence[Table], path: PathLike) -> Path:
    """Write tables to one file, in the form that its extension names."""
    suffix = check_output(path, SUFFIXES).suffix.lower()
    if suffix == ".xlsx":
        # openpyxl makes temporary files, so it too can meet a full disk.
        return write_whole(path, lambda draft: draft.write_bytes(_workbook(tables)), SUFFIXES)
    form = {".txt": "text", ".md": "markdown", ".tex": "latex", ".html": "html"}[suffix]
    start = '<!doctype html>\n<meta charset="utf-8">\n' if form == "html" else ""
    return write_whole(path, start + rendered(tables, form), SUFFIXES)


def _workbook(tables: Sequence[Table]) -> bytes:
    book = require("openpyxl", "report", "Writing a workbook").Workbook()
    book.remove(book.active)
    for i, table in enumerate(tables, 1):
        _fill_sheet(book.create_sheet(f"Table {i}"), table)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _fill_sheet(sheet: Any, table: Table) -> None:
    from openpyxl.styles import Alignment, Border, Font, Side

    levels = zip(*table.headings, strict=True)
    headings = [[Cell(text) for text in level] for level in levels if any(level)]
    rows = [[Cell(table.title)], *headings, *table.rows]
    note = [[Cell(f"Note. {table.note}")]] if table.note else []
    for i, row in enumerate(rows + note, 1):
        for j, (text, value) in enumerate(row, 1):
            cell = sheet.cell(i, j)
            if math.isfinite(value):
                cell.value, cell.number_format = value, _number_format(text)
            elif text:
                cell.value = re.sub(r"[\x00-\x08\x0b-\x1f]", "\ufffd", text)  # XML has no such
                cell.data_type, cell.quotePrefix = "s", True  # never a formula, even when edited
            cell.alignment = Alignment(horizontal="left" if j == 1 else "right")
            cell.font = Font(name="Calibri", italic=i == 1, bold=len(row) == 1 < i <= len(rows))
    for j in range(len(table.headings)):
        for i in (1, 1 + len(headings), len(rows)):
            sheet.cell(i, j + 1).border = Border(bottom=Side("thin"))
        width = max(len(row[j].text) for row in rows[1:] if j < len(row))
        sheet.column_dimensions[sheet.cell(1, j + 1).column_letter].width = max(width + 2, 8)


def _number_format(text: str) -> str:
    """Make a spreadsheet show a number as the other forms do."""
    if text.startswith("<"):
        return '[<0.001]"< .001";.000'
    if "e" in text:
        return "0.00E+00"
    whole, point, decimals = text.lstrip("−").partition(".")
    return ("0" if whole else "") + point + "0" * len(decimals)
