"""Find a covariance matrix among a file's rows: a square or a triangle, and its names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlsem.data.columns import numeric_matrix
from mlsem.data.files import _ROWS, _opened
from mlsem.data.reading.cells import MISSING, is_number, parse_cells, tidy
from mlsem.data.reading.options import File, option
from mlsem.data.reading.rows import Row, Rows
from mlsem.errors import SemError, listing


def matrix_of(source: Rows, file: File) -> pd.DataFrame:
    """Return the whole matrix. Names may be above it, beside it, both, or in `file.names`."""
    rows = [(line, [tidy(cell) for cell in fields]) for line, fields in source.rows]
    above = rows[:1] if file.header_line else _above(rows)
    rows = rows[len(above) :]
    if not rows:
        raise SemError(f"{file} has no matrix: no line holds numbers alone, or a name and numbers.")
    size, beside = len(rows), None
    if not any(is_number(fields[0]) or fields[0] in MISSING for _, fields in rows):
        beside = [fields[0] for _, fields in rows]
        rows = [(line, fields[1:]) for line, fields in rows]
    names = _names([cell for cell in above[-1][1] if cell] if above else [], beside, size, file)
    for line, fields in rows:
        if any(fields[size:]):
            raise SemError(
                f"Line {line} of {file} has more than {size} values, but the matrix has {size} "
                "rows. The file must hold the matrix alone, one row on each line."
            )
    padded = ((line, (fields + [""] * size)[:size]) for line, fields in rows)
    values = numeric_matrix(parse_cells(padded, names, file, source.separator), names)
    return pd.DataFrame(_mirrored(values, rows, file), index=names, columns=names)


def _above(rows: list[Row]) -> list[Row]:
    """Return the titles and the line of names: what precedes the matrix's first row."""
    before: list[str] = []
    for i, (_, fields) in enumerate(rows):
        cells = [cell for cell in fields if cell not in MISSING]
        numbers = cells and is_number(cells[-1]) and all(map(is_number, cells[1:]))
        if numbers or all(row[1][0] in before for row in rows[i : i + 2]):  # named above
            return rows[:i]
        before = cells
    return rows


def _names(above: list[str], beside: list[str] | None, size: int, file: File) -> list[str]:
    if beside and set(above) & set(beside) and above[-size:] != beside:
        raise SemError(
            f"The rows of {file} ({listing(beside)}) differ from its columns ({listing(above)}). "
            "They must name the same variables in the same order; leave other lines out with "
            "drop_lines (--drop-lines)."
        )
    names = list(file.names or beside or above)
    if len(names) != size or len(set(names)) != size:
        raise SemError(
            f"{file} has {size} rows of numbers, but {len(set(names))} different names. Name each "
            f"variable once: on a line above the matrix, or as with {option('names', ['a', 'b'])}."
        )
    return names


def _mirrored(values: np.ndarray, rows: Sequence[Row], file: File) -> np.ndarray:
    """Fill in the blank triangle, if there is one. Any other blank means that cells slipped."""
    blank, upper = np.isnan(values), np.triu(np.ones(values.shape, bool), 1)
    omitted = next((side for side in (upper, upper.T) if blank[side].all()), upper & False)
    for i, j in np.argwhere(blank & ~omitted):
        raise SemError(
            f"Line {rows[i][0]} of {file} lacks value {j + 1} of its row. The matrix must be a "
            "square, or a lower triangle with its diagonal."
        )
    return np.where(omitted, values.T, values)


def read_matrix(file: File) -> pd.DataFrame:
    """Read a covariance matrix from text or a sheet."""
    with _opened(file) as kind:
        if kind not in _ROWS:
            raise SemError(f"A covariance matrix is read from text or .xlsx, not from {file}.")
        with _ROWS[kind](file) as rows:
            return matrix_of(rows, file)
