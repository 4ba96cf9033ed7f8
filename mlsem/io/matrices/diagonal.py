"""Tell what a table's diagonal holds, which decides whether the rest are correlations."""

import re

import numpy as np

from mlsem.errors import SemError, listing, warn
from mlsem.io.inputs import option
from mlsem.io.matrices.cells import BLANK, Entry
from mlsem.io.matrices.rows import TableRow
from mlsem.io.matrices.source import NO_DIAGONAL, MatrixFile
from mlsem.linalg import Array

_ROUNDING = 0.02  # by this share, and by its last digit, an SD may miss the diagonal
_LOWEST_ALPHA = 0.4
_SPREAD_ON_DIAGONAL = re.compile(
    r"(standard dev|\bSDs?\b|(?<!co)variances\b)[^.;]{0,40}(diagonal|parenthes|bracket)"
    r"|(diagonal|parenthes|bracket)[^.;]{0,40}(standard dev|\bSDs?\b|(?<!co)variances\b)",
    re.I,
)


def meaning(
    rows: list[TableRow], matrix: Array, sds: Array | None, prose: str, source: MatrixFile
) -> str:
    """Return "variances", "sds", or "alphas" for all that stands for a 1.

    `matrix` has the values off the diagonal, and `prose` the table's title and note.
    """
    if source.diagonal in ("alphas", "sds"):
        return str(source.diagonal)
    cells = [row.cells[i] for i, row in enumerate(rows)]
    _check_gaps(rows, cells, source)
    values, question = np.array([cell.value for cell in cells]), _question(cells, source)
    figures = [cell for cell in cells if cell.is_number and cell.value != 1]
    if not figures:
        return "alphas"
    if source.diagonal is False:
        raise SemError(f"diagonal=False, but {source} has '{figures[0].text}' on its diagonal.")
    are_squares = sds is not None and _agree(np.sqrt(np.abs(values)), sds)
    if source.diagonal or np.abs(matrix).max() > 1:
        if sds is not None and not are_squares:
            raise SemError(
                f"The standard deviations are not the roots of the diagonal of {source}. They go "
                f"with correlations; if it stands for ones, set {option('diagonal', 'alphas')}."
            )
        return "variances"

    # What is off the diagonal may be correlations or covariances.
    bracketed = [cell.bracketed for cell in figures]
    small = all(0 < cell.value < 1 for cell in figures)
    if sds is not None and not are_squares:
        if all(bracketed) or small or _agree(values, sds):
            return "alphas"
        raise SemError(question)
    if all(bracketed) and small and sds is None and not _SPREAD_ON_DIAGONAL.search(prose):
        return "alphas"
    if any(bracketed) or _suggests_correlations(rows, prose):
        raise SemError(question)
    is_said = are_squares or re.search("[ck]ovarian", prose, re.I)
    if not is_said and (values > 0).all() and (matrix == matrix.round(4)).all():
        if all(cell.text[0] in ".," and cell.value > _LOWEST_ALPHA for cell in figures):
            raise SemError(question)  # APA style writes alphas with no zero
        warn(f"{question} They are taken as variances.")
    return "variances"


def _suggests_correlations(rows: list[TableRow], prose: str) -> bool:
    if re.search("[ck]orr[eé]la", prose, re.I):
        return True
    starred = any(cell.starred for row in rows for cell in row.cells)
    told = re.search("diagonal|alpha|α|reliab", prose, re.I)
    return bool(starred or told) and not re.search("[ck]ovarian", prose, re.I)


def _question(diagonal: list[Entry], source: MatrixFile) -> str:
    may_lack = all(abs(cell.value) < 1 and not cell.bracketed for cell in diagonal)
    return (
        f"The diagonal of {source} ({listing((cell.text or 'blank' for cell in diagonal), 4)}) may "
        f"hold variances, or stand among correlations. Set {option('diagonal', 'variances')}, "
        f"{option('diagonal', 'alphas')} or {option('diagonal', 'sds')}"
        + (f"; if the triangle has no diagonal, {NO_DIAGONAL}." if may_lack else ".")
    )


def _check_gaps(rows: list[TableRow], diagonal: list[Entry], source: MatrixFile) -> None:
    """Refuse a blank among the diagonal's cells, which shows that its row is one value short.

    But a scale of one item has no alpha, and many tables omit the column that has only a 1.
    """
    marks = [cell for cell in diagonal if cell != BLANK and not cell.bracketed]
    gaps = [i for i, cell in enumerate(diagonal) if cell == BLANK]
    lone_column = len(rows) - 1 if rows[-1].cells[0] != BLANK else 0
    if not any(cell.is_number and cell.value != 1 for cell in marks):
        gaps = [i for i in gaps if i != lone_column]
    if marks and gaps:
        raise SemError(
            f"Line {rows[gaps[0]].line} of {source} lacks value {gaps[0] + 1} of its row, or "
            f"another. If its place on the diagonal is blank on purpose, set "
            f"{option('diagonal', 'alphas')}."
        )


def _agree(values: Array, sds: Array) -> bool:
    return bool(np.allclose(values, sds, _ROUNDING, 0.005))
