"""From a table to its covariances and means."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlsem import limits
from mlsem.arguments import real_number, several
from mlsem.data.moments import Moments
from mlsem.errors import SemError, listing, warn
from mlsem.io.inputs import option
from mlsem.io.matrices.cells import Printout, text_of
from mlsem.io.matrices.diagonal import meaning
from mlsem.io.matrices.layout import Summaries, layout_of
from mlsem.io.matrices.rows import TableRow, parts_of
from mlsem.io.matrices.source import NO_DIAGONAL, MatrixFile
from mlsem.io.matrices.triangle import off_diagonal, placed
from mlsem.linalg import Array


def read_matrix(source: MatrixFile) -> Moments:
    """Read the table as it stands or, failing that, with names that may end in a number."""
    text = text_of(source)
    try:
        return _read(text, source, loose=False)
    except SemError as error:
        try:
            return _read(text, source, loose=True)
        except SemError:
            raise error from None


def _read(text: Printout, source: MatrixFile, loose: bool) -> Moments:
    parts = parts_of(text, source, loose)
    rows, names, summaries = layout_of(parts, text.spaced, source)
    limits.check_limit(len(names), limits.VARIABLES, "variables in a matrix")
    names = list(source.names or names)
    rows = placed(rows, len(names), source)
    if not names and source.file is None:
        names = [f"V{j + 1}" for j in range(len(rows))]  # as getCov names them
    if not len(names) == len(set(names)) == len(rows):
        raise SemError(
            f"There are {len(rows)} rows of numbers in {source}, but {len(set(names))} different "
            "names. Name each variable once: in the table, or as with "
            f"{option('names', ['a', 'b'])}."
        )
    matrix = off_diagonal(rows, names, source)
    means, sds, variances = (
        _statistic(kind, summaries, names, source) for kind in ("means", "sds", "variances")
    )
    if sds is None and variances is not None:
        sds = np.sqrt(np.abs(variances)) * np.sign(variances)
    diagonal = np.array([row.cells[i].value for i, row in enumerate(rows)])
    holds = meaning(rows, matrix, sds, parts.prose, source)
    if holds == "variances":
        _require_positive(diagonal, "variance", rows, names, source)
        sds, matrix = np.sqrt(diagonal), matrix + np.diag(diagonal)
    else:
        _check_correlations(matrix, rows, names, source)
        matrix = matrix + np.eye(len(names))
        if holds == "sds" and source.sds is None:
            _require_positive(sds := diagonal, "standard deviation", rows, names, source)
        if sds is not None:
            if (sds <= 0).any():
                odd = names[int(np.argmax(sds <= 0))]
                raise SemError(f"The standard deviation of '{odd}' in {source} is not positive.")
            with np.errstate(over="ignore", invalid="ignore"):
                matrix = matrix * np.outer(sds, sds)
    if means is not None and sds is None:
        warn(
            f"There are means but no standard deviations in {source}, so it gives correlations. "
            f"If it has them, head them SD, or give them as with {option('sds', [1.2, 0.9])}."
        )
    moments = Moments(matrix, index=names, columns=names)
    moments.means = None if means is None else pd.Series(means, names, name="mean")
    moments.sds = None if sds is None else pd.Series(sds, names, name="sd")
    return moments


def _statistic(
    kind: str, summaries: Summaries, names: list[str], source: MatrixFile
) -> Array | None:
    """Return the means, SDs or variances: those of the option, or else the table's."""
    given: Any = getattr(source, kind, None)
    found = [[cell.value for cell in cells] for x, cells in summaries if x == kind]
    if isinstance(given, Mapping | pd.Series):
        if absent := [name for name in names if name not in given]:
            raise SemError(f"{kind} has no value for {listing(absent)}.")
        given = [given[name] for name in names]
    elif isinstance(given, str):  # as getCov's users write them
        lines = text_of(MatrixFile(f"{given}\n", sep="space", decimal=source.decimal)).lines
        given = [getattr(item, "value", item) for line in lines for item in line.items]
    if given is not None:
        found = [[real_number(f"Each of {kind}", value) for value in several(given)]]
    if len(found) > 1 and kind != "variances":
        raise SemError(
            f"There are {len(found)} sets of {kind} in {source}. Give those that go with the "
            f"matrix, as with {option(kind, [1.2, 0.9])}."
        )
    if found and len(found[0]) != len(names):
        raise SemError(
            f"There are {len(found[0])} {kind} for the {len(names)} variables of {source}."
        )
    return np.array(found[0]) if len(found) == 1 else None


def _require_positive(
    diagonal: Array, what: str, rows: list[TableRow], names: list[str], source: MatrixFile
) -> None:
    if (diagonal > 0).all():
        return
    i = int(np.argmin(diagonal > 0))
    if np.isnan(diagonal[i]):
        raise SemError(
            f"Line {rows[i].line} of {source} lacks value {i + 1} of its row, or another: there "
            f"is no {what} for '{names[i]}'."
        )
    raise SemError(
        f"Line {rows[i].line} of {source} has {diagonal[i]:g} as the {what} of '{names[i]}'. If "
        f"the matrix is an upper triangle, set {option('lower', False)}; if its diagonal stands "
        f"for ones, {option('diagonal', 'alphas')}; if it has none, {NO_DIAGONAL}."
    )


def _check_correlations(
    matrix: Array, rows: list[TableRow], names: list[str], source: MatrixFile
) -> None:
    """Refuse what is no correlation. A 1 beside a gap in the diagonal has slipped from it."""
    i, j = np.unravel_index(np.argmax(np.abs(matrix)), matrix.shape)
    slipped = matrix[i, j] == 1 and not (rows[i].cells[i].is_number and rows[j].cells[j].is_number)
    if abs(matrix[i, j]) > 1 or slipped:
        raise SemError(
            f"The diagonal of {source} is that of correlations, but ({names[j]}, {names[i]}) is "
            f"{matrix[i, j]:g}. Look for a missing value, decimal mark or column heading."
        )
