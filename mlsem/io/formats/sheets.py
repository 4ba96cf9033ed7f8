"""A workbook's sheet, with the types of its cells."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import pandas as pd

from mlsem.data.columns import Unreadable
from mlsem.errors import SemError, require
from mlsem.io.formats.cells import is_number
from mlsem.io.formats.header import HEAD, split_header
from mlsem.io.formats.options import DataFile

_SAVE = "Open the workbook in a spreadsheet program, and save it again."


def read_sheet(file: DataFile, optional: Iterable[str]) -> pd.DataFrame:
    """Return the chosen columns' cells, by row number."""
    load = require("openpyxl", "files", "Reading a workbook").load_workbook
    sheet = _chosen_sheet(load(file.path), file)
    rows = {row[0].row: [*map(_value, row)] for row in sheet.iter_rows()}
    formulas = [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    results = load(file.path, data_only=True)[sheet.title] if formulas else {}
    for saved in (results[cell.coordinate] for cell in formulas):
        lacks_value = saved.value is None and saved.data_type == "n"  # a result of "" is text
        reason = f"cell {saved.coordinate} has a formula with no saved value. {_SAVE}"
        rows[saved.row][saved.column - 1] = Unreadable(reason) if lacks_value else _value(saved)
    for merged in sheet.merged_cells.ranges:
        (top, left), *covered = merged.cells
        reason = f"the cells {merged} are merged. Unmerge them, and give each its own value."
        for i, j in covered if rows[top][left - 1] is not None else ():
            rows[i][j - 1] = Unreadable(reason)
    lines = [x for x in rows if file.keeps(x) and {*rows[x]} - {None, "", " "}]
    names, cases = split_header([(x, [*map(_text, rows[x])]) for x in lines[:HEAD]], file)
    if len(names) != sheet.max_column:
        raise SemError(f"{file} has {sheet.max_column} columns, but {len(names)} names.")
    lines = lines[lines.index(cases[0][0]) :]
    data = pd.DataFrame([rows[line] for line in lines], lines, names, dtype=object)
    return data.iloc[:, file.chosen(names, optional)]


def _value(cell: Any) -> Any:
    """Keep numbers, and make text of the rest. A formula's error is no missing value."""
    if cell.data_type == "e":
        return "#ERROR!"
    return cell.value if cell.value is None or cell.data_type == "n" else str(cell.value)


def _text(value: Any) -> str:
    return "" if value is None or isinstance(value, Unreadable) else str(value)


def _chosen_sheet(book: Any, file: DataFile) -> Any:
    """Take the sheet that is named, or else the only one that holds numbers."""
    heads = {
        sheet.title: [_text(cell) for row in islice(sheet.values, HEAD) for cell in row]
        for sheet in book.worksheets
    }
    numeric = [name for name in heads if any(map(is_number, heads[name]))]
    return book[file.sheet_among([*heads], numeric or [x for x in heads if any(heads[x])])]
