"""Put the cells of a square or of either triangle in their places."""

import math
from dataclasses import replace

import numpy as np

from mlsem.errors import SemError
from mlsem.io.inputs import option
from mlsem.io.matrices.cells import BLANK
from mlsem.io.matrices.rows import TableRow
from mlsem.io.matrices.source import MatrixFile
from mlsem.linalg import Array

_SYMMETRY = 1e-6  # relative


def placed(rows: list[TableRow], n_names: int, source: MatrixFile) -> list[TableRow]:
    """Return one row for each variable, with a cell for each variable."""
    if not any(row.name for row in rows):
        rows = _from_numbers(rows, n_names, source)
    size = len(rows)
    counts = [sum(cell.is_number for cell in row.cells) for row in rows]
    cells = [row.filled for row in rows]
    for row in rows:
        if len(row.filled) > size:
            raise SemError(
                f"Line {row.line} of {source} has more than {size} values, but the matrix has "
                f"{size} rows. Any other column needs a heading above it, such as M or SD."
            )
    if all(len(row) == size - 1 == count for row, count in zip(cells, counts, strict=True)):
        cells = [[*row[:i], BLANK, *row[i:]] for i, row in enumerate(cells)]
    elif counts[0] > counts[-1]:  # an upper triangle's rows all end in the last column
        cells = [[BLANK] * (size - len(row)) + row for row in cells]
    return [
        replace(row, cells=x + [BLANK] * (size - len(x)))
        for row, x in zip(rows, cells, strict=True)
    ]


def _from_numbers(rows: list[TableRow], size: int, source: MatrixFile) -> list[TableRow]:
    """Break rows that have no names where they should break, which is how `getCov` reads them."""
    cells = [(row.line, cell) for row in rows for cell in row.cells if cell != BLANK]
    if not cells:
        raise SemError(f"There is no matrix in {source}: its rows hold no values.")
    lengths = [sum(cell != BLANK for cell in row.cells) for row in rows]
    widths = {len(row.filled) for row in rows}
    if not size and widths == {len(rows)} and len(cells) == len(rows) ** 2:
        size = len(rows)
    if size == len(rows) and (widths == {size} or len(cells) == size**2):
        return rows
    guessed = not size
    if guessed:
        size = (math.isqrt(8 * len(cells) + 1) - 1) // 2 + (1 if source.diagonal is False else 0)
    shapes = [list(range(1, size + 1)), list(range(size)), [size] * size]
    if source.diagonal is not None:
        del shapes[1 if source.diagonal else 0]
    shape = next((shape for shape in shapes if sum(shape) == len(cells)), None)
    if shape is None and size == len(rows) and source.diagonal is None:
        return rows  # the line that is too long or too short is named later
    if shape is None:
        raise SemError(
            f"There are {len(cells)} numbers in {source}, but a triangle of {size} variables has "
            f"{size * (size + 1) // 2}, or {size * (size - 1) // 2} without its diagonal."
        )
    if guessed and source.diagonal is None and all(abs(cell.value) < 1 for _, cell in cells):
        raise SemError(
            f"The numbers of {source} may be {size} variables' covariances, or the correlations of "
            f"{size + 1} without a diagonal. Name them, as with {option('names', ['a', 'b'])}."
        )
    starts = np.cumsum([0, *shape[:0:-1]]).tolist()  # of the rows, were it an upper triangle
    has_ones = shape[0] == 1 and all(cells[i][1].value == 1 for i in starts)
    is_upper = has_ones or (len(lengths) > 1 and lengths == [n for n in shape[::-1] if n])
    if source.lower is False or (source.lower is None and is_upper):
        shape = shape[::-1]
    ends = np.cumsum(shape).tolist()
    return [
        TableRow(cells[max(end - 1, 0)][0], None, "", [cell for _, cell in cells[end - n : end]])
        for n, end in zip(shape, ends, strict=True)
    ]


def off_diagonal(rows: list[TableRow], names: list[str], source: MatrixFile) -> Array:
    """Mirror the triangle that is filled, or chosen. Any gap in it means that cells slipped."""
    values = np.array([[cell.value for cell in row.cells] for row in rows])
    below = np.tri(len(rows), k=-1, dtype=bool)
    filled = ~np.isnan(values)
    weights = [(np.count_nonzero(values[x & filled]), filled[x].sum()) for x in (below, below.T)]
    both = weights[0][0] > 0 and weights[1][0] > 0
    lower = source.lower if both and source.lower is not None else weights[0] >= weights[1]
    side = below if lower else below.T
    for i, j in np.argwhere(side).tolist():
        if not filled[i, j]:
            raise SemError(
                f"Line {rows[i].line} of {source} lacks value {j + 1} of its row. The matrix must "
                "be a whole square or a whole triangle."
            )
        if rows[i].cells[j].bracketed:
            raise SemError(
                f"Line {rows[i].line} of {source} has {rows[i].cells[j].text} off the diagonal. "
                "Either a value is missing before it, or the brackets should be a minus sign."
            )
    differs = below & ~np.isclose(values, values.T, _SYMMETRY, 1e-12)
    if both and source.lower is None and differs.any():
        i, j = np.argwhere(differs)[0]
        raise SemError(
            f"The triangles of {source} differ: ({names[i]}, {names[j]}) is "
            f"'{rows[i].cells[j].text}' below the diagonal and '{rows[j].cells[i].text}' above it. "
            f"Correct one or, if they are two matrices, choose with {option('lower', True)} or "
            f"{option('lower', False)}."
        )
    half = np.where(side, values, 0.0)
    return half + half.T
