"""Find the variables of a table, and set its means and SDs apart from its matrix."""

from typing import TypeAlias

import numpy as np

from mlsem.data.names import spelling
from mlsem.errors import SemError, listing
from mlsem.io.inputs import option
from mlsem.io.matrices.cells import BLANK, Entry
from mlsem.io.matrices.headings import CORNER, TITLE, counter, statistic
from mlsem.io.matrices.rows import Parts, TableRow
from mlsem.io.matrices.source import NO_DIAGONAL, MatrixFile

Summaries: TypeAlias = list[tuple[str, list[Entry]]]  # each kind, such as "means", with its cells


def layout_of(
    parts: Parts, spaced: bool, source: MatrixFile
) -> tuple[list[TableRow], list[str], Summaries]:
    """Return the matrix's rows, their names if any, and the rows and columns of statistics."""
    rows, header = parts.rows, parts.header
    _take_counters(rows, header)
    left, above, right = _columns(header, rows, spaced, source)
    below = _statistic_rows(rows, above, source)
    rows = [row for row in rows if row not in below]
    if not rows:
        raise SemError(f"There is no matrix in {source}, only {listing(x.name for x in below)}.")
    statistics = _take_columns(rows, left, len(above), right, source)
    names = [row.name for row in rows]
    if not any(names):
        named = [word for word in above if word and counter(word) is None]
        names = named[1:] if len(named) > 1 and CORNER.fullmatch(named[0]) else named
    else:
        if not statistics:
            rows = _with_empty_row(rows, parts, above, source)
        names = [row.name for row in rows]
        _check_order(rows, above, source)
    for row in below:
        cells = row.filled
        if cells[: len(left)] == [BLANK] * len(left):
            cells = cells[len(left) :]
        if BLANK in row.cells:
            cells += [BLANK] * (len(names) - len(cells))
        if list(map(statistic, row.name.split())) == ["means", "sds"]:  # as in "M (SD)"
            statistics += [("means", cells[::2]), ("sds", cells[1::2])]
        else:
            statistics.append((statistic(row.name) or "other", cells))
    return rows, names, statistics


def _take_counters(rows: list[TableRow], header: list[str]) -> None:
    """Take the numbers off rows that have a number and no name."""
    bare = [row for row in rows if not statistic(row.name)]
    if any(row.name for row in bare) or len(bare) < 2:
        return
    counters = [counter(row.cells[0].text) for row in bare]
    is_count = any(counters == [*range(start, start + len(bare))] for start in (0, 1))
    if is_count and (header or not bare[0].cells[0].text.isdigit()):
        for row in bare:
            row.counter = counter(row.cells.pop(0).text)


def _columns(
    header: list[str], rows: list[TableRow], spaced: bool, source: MatrixFile
) -> tuple[list[str], list[str], list[str]]:
    """Split the header into the statistics on the left, the variables, and those on the right."""
    names = [row.name for row in rows if row.name] or list(source.names or ())
    while header and not header[-1]:
        header = header[:-1]
    numbers = [j for j, word in enumerate(header) if counter(word) is not None]
    if any(" ".join(header[j - 1 : j + 1]) in names for j in numbers):  # as in "Item 1 Item 2"
        numbers = []
    kinds = [statistic(word) for word in header]
    if not numbers:
        # A variable may be called M, N or SD. It then has a row, or its column has no SD beside it.
        for j in reversed(range(len(header))):
            if header[j] in names and header[j] not in header[j + 1 :]:
                kinds[j] = None
        if not names and not {"means", "sds"} <= set(kinds):
            kinds = [None] * len(header)
    is_named = any(row.name or row.counter is not None for row in rows if not statistic(row.name))
    is_free_text = header and not kinds[0] and header[0] not in names and 0 not in numbers
    corner = 1 if is_named and not spaced and is_free_text else 0  # the heading of the names
    first = next((j for j, kind in enumerate(kinds) if kind), len(header))
    variables = numbers or [j for j in range(corner, len(header)) if not kinds[j]]
    later = [j for j in variables if j > first]
    if not numbers and (later or len(variables) < 2):
        variables = later
    start, end = (variables[0], variables[-1] + 1) if variables else (len(header), len(header))
    if numbers and not spaced and is_named:  # every headed column but the names' is a statistic
        headed = [j for j in range(corner, start) if header[j] and not CORNER.fullmatch(header[j])]
        first = min(first, *headed[:1], start)
    left, right = kinds[first:start], kinds[end:]
    return [x or "other" for x in left], header[start:end], [x or "other" for x in right]


def _statistic_rows(rows: list[TableRow], above: list[str], source: MatrixFile) -> list[TableRow]:
    """Find the rows of statistics. One that is too long for that is a variable called M or N."""
    names = [row.name for row in rows]
    marked = [
        row.counter is None
        and bool(statistic(row.name))
        and (row.name not in above or row.name in names[:i])
        for i, row in enumerate(rows)
    ]
    found = [row for i, row in enumerate(rows) if all(marked[: i + 1]) or all(marked[i:])]
    others = [row for row in rows if row not in found]
    if not any(row.name and row.counter is None for row in others):
        return found
    if source.names and len(source.names) == len(rows):
        return [row for row in found if row.name not in source.names]

    def is_variable(row: TableRow) -> bool:
        values = np.array([cell.value for cell in row.filled])
        if row.name.lower() == "n":
            return bool((values < 2).any())
        size = (len(rows) - len(found)) * (2 if "(" in row.name else 1)
        # The first variable of a triangle without a diagonal has no figures, and so no row yet.
        return not 2 <= len(values) <= (size + 1 if _lacks_diagonal(others) else size)

    while variables := list(filter(is_variable, found)):
        found.remove(variables[0])
    if len(found) == 1 and _lacks_diagonal(rows) and not above and not source.names:
        raise SemError(
            f"In {source}, the row '{found[0].name}' may be a variable or a statistic. List the "
            f"variables, as with {option('names', ['a', 'b'])}."
        )
    return [row for row in found if row.name not in (source.names or ())]


def _take_columns(
    rows: list[TableRow], left: list[str], middle: int, right: list[str], source: MatrixFile
) -> Summaries:
    """Cut the columns of statistics off the rows."""
    if not left and not right:
        return []
    taken, width = [], len(left) + middle + len(right)
    for row in rows:
        cells = row.filled
        if BLANK in row.cells:  # the cells are in their places
            cells += [BLANK] * (width - len(cells))
        if len(cells) < len(left) + len(right):
            raise _too_few(row, source)
        end = len(cells) - len(right)
        taken.append(cells[: len(left)] + cells[end:])
        row.cells = cells[len(left) : end]
    if right and middle == len(rows) and len(rows[0].filled) == 1 and len(rows[-1].filled) < middle:
        raise _too_few(rows[-1], source)  # the diagonal's last cell was taken for a statistic
    columns = [[cells[j] for cells in taken] for j in range(len(left + right))]
    for column in columns:
        odd = [row for row, cell in zip(rows, column, strict=True) if cell.bracketed]
        if odd and any(cell.is_number and not cell.bracketed for cell in column):
            raise _too_few(odd[0], source)  # its alpha has slipped from the diagonal
    return list(zip(left + right, columns, strict=True))


def _too_few(row: TableRow, source: MatrixFile) -> SemError:
    return SemError(
        f"Line {row.line} of {source} has too few values for the columns of statistics. Put a dash "
        "where one is missing."
    )


def _lacks_diagonal(rows: list[TableRow]) -> bool:
    """Tell whether the rows are a triangle of nothing but what may be correlations."""
    cells = [[cell for cell in row.cells if cell != BLANK] for row in rows]
    steps = list(range(1, len(rows) + 1))
    is_triangle = list(map(len, cells)) in (steps, steps[::-1])
    return is_triangle and all(abs(x.value) < 1 and not x.bracketed for row in cells for x in row)


def _with_empty_row(
    rows: list[TableRow], parts: Parts, above: list[str], source: MatrixFile
) -> list[TableRow]:
    """Add the first variable of a lower triangle that has no diagonal, or the last of an upper."""
    if source.diagonal or not _lacks_diagonal(rows) or len(source.names or ()) == len(rows):
        return rows
    is_lower = len(rows[0].filled) == 1 and (len(rows) > 1 or parts.after is None)
    edge, line = (rows[0], parts.before) if is_lower else (rows[-1], parts.after)
    heads = above if is_lower else above[::-1]
    name = heads[heads.index(edge.name) - 1] if edge.name in heads[1:] else ""
    number = None if edge.counter is None else edge.counter + (-1 if is_lower else 1)
    if source.names:
        name = source.names[0 if is_lower else -1]
    elif not name or CORNER.fullmatch(name):
        if line and edge.name not in heads[:1] and _is_name(line, edge, rows, above, source):
            name = line.name
        elif source.diagonal is False or (number and number in map(counter, above)):
            name = f"V{1 if is_lower else len(rows) + 1}"
        else:
            return rows
    empty = TableRow(edge.line, number, name, [])
    return [empty, *rows] if is_lower else [*rows, empty]


def _is_name(
    line: TableRow, edge: TableRow, rows: list[TableRow], above: list[str], source: MatrixFile
) -> bool:
    """Tell a variable that has no figures from a title."""
    if line.name in above:
        return True
    if TITLE.search(line.name) or line.filled or edge.counter is not None:
        return False
    is_longer = len(line.name.split()) > max(len(row.name.split()) for row in rows)
    is_apart = abs(line.line - edge.line) > abs(rows[0].line - rows[:2][-1].line) > 0
    could_be_variances = all(row.filled[-1 if edge is rows[0] else 0].value > 0 for row in rows)
    if (is_longer or is_apart) and could_be_variances and source.diagonal is None:
        raise SemError(
            f"In {source}, '{line.name}' may be a title, or a variable in a triangle of "
            f"correlations that has no diagonal. Set {option('diagonal', 'variances')} for the "
            f"first, or {NO_DIAGONAL} for the second."
        )
    return True


def _check_order(rows: list[TableRow], above: list[str], source: MatrixFile) -> None:
    beside = [row.name for row in rows]
    shared = [name for word in above if (name := spelling(word, beside)) in beside]
    counters = [row.counter for row in rows if row.counter is not None]
    numbers = [n for word in above if (n := counter(word)) is not None]
    in_order = len(set(beside)) < len(beside) or shared == [x for x in beside if x in shared]
    if counters:
        in_order &= counters == list(range(counters[0], counters[0] + len(counters)))
        in_order &= all(min(counters[0], 2) <= n <= max(counters[-1], len(rows)) for n in numbers)
    if not in_order:
        labels = [f"{x.counter}. {x.name}" if x.counter else x.name for x in rows]
        raise SemError(
            f"The rows of {source} ({listing(labels)}) differ from its columns "
            f"({listing(above) or 'not headed'}). They must list the same variables in the same "
            "order; leave other lines out with drop_lines (--drop-lines)."
        )
