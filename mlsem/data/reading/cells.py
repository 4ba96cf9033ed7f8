"""Cells of text to columns of numbers: missing values, decimal marks and thousands."""

import csv
import io
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlsem.data.reading.options import File, option
from mlsem.errors import SemError

MISSING = frozenset(
    ("", ".", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NULL!")
)
_CHUNK = 1_000_000  # cells
_OTHER = {".": ",", ",": "."}
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_TRUTH = {"true": "1", "false": "0"}


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def tidy(text: str) -> str:
    """Give a name or label one spelling: no padding, and accents joined to their letters."""
    return unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b")


def parse_cells(
    rows: Iterable[tuple[int, Iterable[str]]],
    names: Sequence[str],
    file: File,
    separator: str | None,
) -> pd.DataFrame:
    """Give each column its type. The index holds the rows' line numbers."""
    # Packed as bytes, the cells take a tenth of the memory of strings, and pandas can parse them.
    lines = array("q")
    packed = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    writer = csv.writer(packed, delimiter="\t", lineterminator="\n")
    for line, cells in rows:
        lines.append(line)
        writer.writerow(map(str.strip, cells))
    if not lines:
        raise SemError(f"{file} has names, but no rows of data.")
    text = packed.detach().getvalue()
    mark, doubt = (file.decimal, None) if file.decimal else _decimal_mark(text, file)

    def read(**options: Any) -> Any:
        options |= {"sep": "\t", "header": None, "skip_blank_lines": False}
        return pd.read_csv(io.BytesIO(text), keep_default_na=False, na_values=MISSING, **options)

    chunks = read(decimal=mark, low_memory=False, chunksize=1 + _CHUNK // len(names))
    data = pd.concat(map(_narrowed, chunks), ignore_index=True)
    if others := [j for j, dtype in enumerate(data.dtypes) if dtype.kind not in "fiub"]:
        for j, column in read(usecols=others, dtype=str).items():
            data[j] = from_text(column, mark)
    if doubt and (separator == ";" or (separator == "\t" and _has_gap_at_1000(data))):
        raise _ambiguous(doubt, file)
    data.columns, data.index = pd.Index(names), pd.Index(np.asarray(lines))
    return data


def _narrowed(chunk: pd.DataFrame) -> pd.DataFrame:
    """Hold ratings in small types, losing nothing: in the file they take two bytes, not eight."""
    whole = {"i": "int8", "f": "float32"}
    for j, column in chunk.items():
        cells = column.to_numpy()
        if (
            cells.dtype.kind in whole
            and not ((np.abs(cells) > 99) | (np.floor(cells) < cells)).any()
        ):
            chunk[j] = cells.astype(whole[cells.dtype.kind])
    return chunk


def widened(data: pd.DataFrame) -> pd.DataFrame:
    """Give numbers their usual types, in which a user's arithmetic does not overflow."""
    data = data.copy(deep=False)
    usual = {"int8": "int64", "float32": "float64"}
    for j, dtype in enumerate(map(str, data.dtypes)):
        if dtype in usual:
            data.isetitem(j, data.iloc[:, j].astype(usual[dtype]))
    return data


def _find(pattern: str, mark: str, text: bytes) -> str | None:
    """Return the first whole cell that matches, with M for the mark and T for the other one."""
    if mark.encode() not in text:
        return None
    pattern = pattern.replace("M", f"[{mark}]").replace("T", f"[{_OTHER[mark]}]")
    found = re.search(rf"(?<![^\t\n])[-+]?{pattern}(?=[\t\n])".encode(), text)
    return found[0].decode() if found else None


def _decimal_mark(text: bytes, file: File) -> tuple[str, str | None]:
    """Find the mark, and a cell such as 1.234 if only the custom of the point speaks for it."""
    either = r"[1-9]\d{0,2}M\d{3}"
    decimal = rf"(?!{either}[\t\n])(\d*|\d{{1,3}}(T\d{{3}})+)M\d+([eE][-+]?\d+)?"
    comma, point = (_find(decimal, mark, text) for mark in ",.")
    if comma and point:
        raise SemError(
            f"{file} has both decimal commas ('{comma}') and points ('{point}'). Correct the odd "
            f"ones, or choose with {option('decimal', '.')} or {option('decimal', ',')}."
        )
    mark = "," if comma else "."
    if grouped := _find(either, _OTHER[mark], text):
        raise _ambiguous(grouped, file)
    return mark, None if comma or point else _find(either, ".", text)


def _has_gap_at_1000(data: pd.DataFrame) -> bool:
    """Tell whether a column holds the likes of both 987 and 1.012, which may be 1012."""
    return any(
        ((column % 1 == 0) & (column >= 100)).any() and ((column % 1 > 0) & (column < 10)).any()
        for _, column in data.select_dtypes("float").items()
    )


def _ambiguous(cell: str, file: File) -> SemError:
    mark = cell[-4]
    return SemError(
        f"In {file}, '{cell}' may be {cell.replace(mark, '.')} or {cell.replace(mark, '')}. Set "
        f"{option('decimal', mark)} for the first, or {option('decimal', _OTHER[mark])} for the "
        "second."
    )


def from_text(column: pd.Series, mark: str = ".") -> pd.Series:
    """Return numbers if every cell is one; else text, in which numbers are spelled Python's way."""
    grouping = rf"[{_OTHER[mark]} '’]"
    grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?")

    def spelled(cell: str) -> str | None:
        number = unicodedata.normalize("NFKC", cell).replace("−", "-").strip()
        if grouped.fullmatch(number):
            number = re.sub(grouping, "", number)
        if is_number(number) and _OTHER[mark] not in number and number.count(mark) < 2:
            return number.replace(mark, ".")
        return None if tidy(cell) in MISSING else tidy(cell)

    spellings = {cell: spelled(cell) for cell in column.dropna().unique()}
    if {str(cell).lower() for cell in spellings.values() if cell} <= _TRUTH.keys():
        spellings = {cell: new and _TRUTH[new.lower()] for cell, new in spellings.items()}
    column = column.map(spellings)
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column
