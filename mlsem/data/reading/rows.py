"""Text files and sheets as numbered rows of text."""

import csv
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import pandas as pd

from mlsem.data.reading.cells import is_number
from mlsem.data.reading.options import File, option
from mlsem.errors import SemError, listing, require

Row: TypeAlias = tuple[int, list[str]]  # the line on which it starts, and its fields

HEAD = 200  # the rows from which a file's layout is judged
_SEPARATORS = "\t;|, "  # the first of equally good ones is the least likely to be text


class Rows(NamedTuple):
    """The rows that hold anything, and what separated their fields; None in a sheet.

    `quoted` says that each line opens with a quotation mark, as when R writes row names.
    """

    rows: Iterator[Row]
    separator: str | None
    quoted: bool = False


@contextmanager
def text_rows(file: File) -> Iterator[Rows]:
    """Split delimited text, reading it once and never all at a time. "-" is standard input."""
    piped = os.fspath(file.path) == "-"
    encoding = file.encoding or "utf-8"
    with open(0 if piped else file.path, encoding=encoding, closefd=not piped) as text:
        lines = _clean_lines(text, file)
        head = list(itertools.islice(lines, 1 + HEAD))
        judged = head[(file.header_line or 1) - 1 :]
        separator = file.sep or max(_SEPARATORS, key=lambda mark: _regularity(judged, mark))
        rows = _kept(_split(itertools.chain(head, lines), separator, file), file)
        yield Rows(rows, separator, all(line.startswith('"') for line in judged))


def _clean_lines(lines: Iterable[str], file: File) -> Iterator[str]:
    """Drop byte-order marks, and refuse a zero byte, at which pandas would cut a number short."""
    for number, line in enumerate(lines, 1):
        if "\0" in line and number not in file.drop_lines:  # type: ignore[operator]
            raise SemError(
                f"Line {number} of {file} has a zero byte, so the file is damaged or is not text. "
                f"If it is UTF-16, set {option('encoding', 'utf-16-le')}."
            )
        yield line.replace("\ufeff", "")  # files that were joined have several


def _fields(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(lines: Iterable[str], separator: str, file: File) -> Iterator[Row]:
    reader, start = _fields(lines, separator), 1
    try:
        for fields in reader:
            end = reader.line_num  # type: ignore[attr-defined]
            if end > start and _swallows_rows(fields, separator):
                raise csv.Error("a quoted field runs on over the rows below")
            yield start, fields
            start = end + 1
    except csv.Error as error:
        raise SemError(
            f"Cannot read line {start} of {file}: {error}. Look there for a quotation mark that "
            "is not closed."
        ) from None


def _swallows_rows(fields: Sequence[str], separator: str) -> bool:
    """Tell a stray quote from a comment of several lines: what it encloses are rows of numbers."""
    return any(
        len(cells := line.split(separator)) >= max(len(fields), 2)
        and sum(cell[-1:].isdigit() for cell in cells) * 2 >= len(cells)
        for field in fields
        for line in field.split("\n")[1:]
    )


def _regularity(lines: Sequence[str], separator: str) -> int:
    """Count the rows that are as wide as the one before or, in a triangle, one field wider."""
    rows = [row for row in _fields(lines, separator) if "".join(row).strip()]
    if not rows or sorted(map(len, rows))[len(rows) // 2] < 2:
        return 0
    steps = [(len(row) - len(above), row) for above, row in itertools.pairwise(rows) if row[1:]]
    level = sum(step == 0 for step, _ in steps)
    return 1 + max(level, sum(step == 1 and all(map(is_number, row[1:])) for step, row in steps))


def _kept(rows: Iterable[Row], file: File) -> Iterator[Row]:
    first, dropped = file.header_line or 1, set(file.drop_lines)  # type: ignore[arg-type]
    return (
        (line, fields)
        for line, fields in rows
        if line >= first and line not in dropped and any(map(str.strip, fields))
    )


@contextmanager
def sheet_rows(file: File) -> Iterator[Rows]:
    """Take the sheet that is named, or else the only one that holds numbers."""
    require("openpyxl", "files", "Reading a workbook")
    with pd.ExcelFile(file.path, engine="openpyxl") as book:
        names = [str(name) for name in book.sheet_names]
        if file.sheet is None:
            heads = {name: _cells(book, name, HEAD) for name in names}
            used = [x for x in names if any(is_number(cell) for row in heads[x] for cell in row)]
            used = used or [name for name in names if heads[name]]
            if len(used) > 1:
                raise SemError(
                    f"{file} has several sheets: {listing(used)}. Choose one, as with "
                    f"{option('sheet', used[0])}."
                )
            names = used or names
        elif file.sheet not in names:
            raise SemError(f"{file} has no sheet {file.sheet!r}. It has: {listing(names)}.")
        rows = _cells(book, file.sheet or names[0])
    yield Rows(_kept(enumerate(rows, 1), file), None)


def _cells(book: pd.ExcelFile, sheet: str, most: int | None = None) -> list[list[str]]:
    cells = pd.read_excel(book, sheet, header=None, nrows=most, dtype=object, na_filter=False)
    # pandas gives NaN for a formula's error, which is no more a missing value here than in a CSV.
    return [list(map(str, row)) for row in cells.where(cells.notna(), "#ERROR!").to_numpy()]
