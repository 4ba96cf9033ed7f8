"""Delimited text. Its first rows show the layout, and pandas parses the rest."""

import csv
import io
import os
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd

from mlsem.data.names import spelling
from mlsem.errors import SemError
from mlsem.io.formats.cells import MISSING, is_number, measured_columns
from mlsem.io.formats.header import HEAD, Record, split_header, usual_width
from mlsem.io.formats.options import DataFile
from mlsem.io.inputs import option

_SEPARATORS = "\t;|, "  # the first of equally good ones is the least likely to be text
_END = "\3"  # ASCII's end of text, which no cell holds


class _Ended(io.TextIOBase):
    """Rows with `_END` as a last field. pandas counts no fields, but shows where that one lands."""

    def __init__(self, rows: Iterator[tuple[int, str]], separator: str) -> None:
        self.rows, self.ending, self.lines = rows, f"{separator}{_END}\n", array("q")

    def read(self, size: int | None = -1, /) -> str:
        batch, room = [], (size or 0) // 4  # a letter takes up to four bytes
        for line, row in self.rows:
            self.lines.append(line)
            batch.append(row)
            if (room := room - len(row)) < 0:
                break
        return self.ending.join([*batch, ""])


def read_delimited(
    file: DataFile, optional: Iterable[str], labels: Sequence[str]
) -> tuple[pd.DataFrame, str, str | None]:
    """Return the chosen columns by line, the separator, and the first rows' decimal mark."""
    with file.open(file.path) as text:
        lines = islice(enumerate(text, 1), (file.header_line or 1) - 1, None)
        first = list(islice(lines, HEAD))
        separator = file.sep or max(_SEPARATORS, key=lambda mark: _merit(first, mark))
        rows = _rows(chain(first, lines), separator, file)
        head = dict(islice(rows, HEAD))
        names, cases = split_header([(n, _fields(x, separator)) for n, x in head.items()], file)
        names = _aligned(names, cases, quoted=all(x.startswith('"') for x in head.values()))
        width = len(names)
        _refuse_slipped([line for line, fields in cases if len(fields) != width], width, file)
        places = file.chosen(names, optional)
        if len(head) < HEAD and width - len(cases) in (0, 1):  # the fit must see a matrix whole
            places = list(range(width))
        starts = {j: [fields[j] for _, fields in cases] for j in places}
        measures, usual = measured_columns(starts, separator, file.decimal)
        kept = {spelling(label, names) for label in labels}
        measures = {j for j in measures if names[j] not in kept}
        mark = usual or ("," if separator == ";" else ".")
        source = _Ended(chain(((line, head[line]) for line, _ in cases), rows), separator)
        padded = separator == " " or any(f"{separator} " in row for row in head.values())
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            chunks = pd.read_csv(
                source, sep=separator, skipinitialspace=padded, decimal=mark, index_col=False,
                names=range(width + 1), usecols=[*places, width],
                dtype=dict.fromkeys({*places, width} - measures, object),
                na_values=dict.fromkeys(measures, MISSING), keep_default_na=False, chunksize=2**16,
            )  # fmt: skip
            data = pd.concat(map(_narrowed, chunks))
    data = data.astype({j: "int64" for j, dtype in data.dtypes.items() if dtype.kind == "i"})
    if len(data) != len(source.lines):
        raise SemError(f"{file} has stray quotation marks, which join some of its rows.")
    data.index = np.asarray(source.lines)
    _refuse_slipped(data.index[data.pop(width) != _END].tolist(), width, file)
    late = [names[j] for j in measures if _has_late_labels(data[j], len(cases))]
    if late and os.path.isfile(file.path):  # a pipe cannot be read again
        return read_delimited(file, optional, [*labels, *late])
    return data.set_axis([names[j] for j in places], axis=1), separator, usual


def _narrowed(chunk: pd.DataFrame) -> pd.DataFrame:
    """Keep ratings in a byte each until all are read, since joining the chunks copies them."""
    for j in [j for j, dtype in chunk.dtypes.items() if dtype.kind == "i"]:
        chunk[j] = pd.to_numeric(chunk[j], downcast="integer")
    return chunk


def _has_late_labels(column: pd.Series, seen: int) -> bool:
    """Tell whether the likes of 11.1, which may have been 11.10, follow the rows that were seen."""
    values = column.to_numpy()
    if values.dtype != float or (values[:seen] % 1 > 0).any():
        return False
    dotted = values[values > np.floor(values)][:HEAD].astype(str)
    return len(dotted) > 0 and not measured_columns({0: dotted}, ",", ".")[0]


def _fields(row: str, separator: str, more: Iterable[str] = ()) -> list[str]:
    return next(csv.reader(chain([row], more), delimiter=separator, skipinitialspace=True))


def _merit(lines: Sequence[tuple[int, str]], separator: str) -> tuple[int, int]:
    """Count the numbers that a separator sets apart in lines of the usual width, and those."""
    rows = [_fields(line.strip(" \n"), separator) for _, line in lines if line.strip(",;\t \n")]
    width = usual_width(rows)
    even = [row for row in rows if len(row) == width > 1]
    return sum(is_number(cell) for row in even[-5:] for cell in row) * len(even), len(even)


def _rows(
    lines: Iterator[tuple[int, str]], separator: str, file: DataFile
) -> Iterator[tuple[int, str]]:
    """Yield the text of each row that holds anything, with the line on which it starts."""
    blank, dropped = _SEPARATORS + '\xa0"', file.dropped
    for line, row in lines:
        row = row.replace("\ufeff", "")  # files that were joined have several
        row = row.replace("\t", " ").strip() + "\n" if separator == " " else row
        if '"' in row and row.count('"') % 2:  # a cell of several lines, such as a comment
            fields = _fields(row, separator, chain((x for _, x in islice(lines, HEAD)), _END))
            enclosed = [x.split(separator) for field in fields for x in field.split("\n")[1:]]
            if fields[-1].endswith(_END) or any(
                2 * sum(map(is_number, cells)) >= len(cells) >= len(fields) for cells in enclosed
            ):
                raise SemError(f"Line {line} of {file} has a quotation mark that is not closed.")
            row = separator.join('"' + field.replace('"', '""') + '"' for field in fields)
        if line not in dropped and (row := row.rstrip("\n")).lstrip(blank):
            if "\0" in row:  # pandas would cut a number short there
                raise SemError(
                    f"Line {line} of {file} has a zero byte, so the file is damaged or is not "
                    f"text. If it is UTF-16, set {option('encoding', 'utf-16-le')}."
                )
            yield line, row


def _aligned(names: list[str], cases: Sequence[Record], quoted: bool) -> list[str]:
    """Allow for a separator that ends only the header or only the rows, and for R's row names."""
    width = usual_width([fields for _, fields in cases])
    if len(names) == width - 1 and not any(fields[-1].strip() for _, fields in cases):
        return [*names, ""]
    if len(names) == width - 1 and quoted and len({x[0] for _, x in cases}) == len(cases):
        return ["", *names]
    return names if any(names[width:]) else names[:width]


def _refuse_slipped(lines: Sequence[int], width: int, file: DataFile) -> None:
    if lines:
        raise SemError(
            f"Line {lines[0]} of {file} does not have {width} fields, one for each name, so its "
            "values cannot be matched to their columns. Correct it, or leave it out with "
            f"{option('drop_lines', lines[:5])}. If the layout was misjudged, set sep, header_line "
            "or names. A covariance matrix is read by read_cov (--sample-nobs)."
        )
