"""Find the names among a file's first rows, and the cases below them."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from mlsem.errors import SemError, listing
from mlsem.io.formats.cells import MISSING, is_number, tidy
from mlsem.io.formats.options import DataFile
from mlsem.io.inputs import option

Record: TypeAlias = tuple[int, list[str]]  # the line on which it starts, and its fields

HEAD = 200  # the rows from which a file's layout is judged


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the commonest number of fields; in a tie, that of the later rows."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def split_header(head: list[Record], file: DataFile) -> tuple[list[str], list[Record]]:
    """Return the names, and the cases. Rows above the names are titles."""
    if not head:
        raise SemError(f"{file} is empty" + (" from header_line on." if file.header_line else "."))
    if file.names is not None:
        names, below = file.names, head[file.header_line is not None :]
    else:
        at = 0 if file.header_line else _header_place([fields for _, fields in head])
        line, names = head[at]
        if not file.header_line and 2 * sum(map(is_number, names)) > len(_filled(names)):
            raise SemError(
                f"Line {line} of {file} has numbers ({listing(_filled(names), 4)}) where the "
                f"columns' names should be. Give them, as with {option('names', ['x1', 'x2'])}; or "
                f"if these are the names, set {option('header_line', line)}."
            )
        below = _without_questions(head[at], head[at + 1 :], file)
    if not below:
        raise SemError(f"{file} has names, but no rows of data.")
    return [tidy(name) for name in names], below


def _filled(fields: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, fields) if cell]


def _header_place(rows: Sequence[Sequence[str]]) -> int:
    """Find the first row that fills most of the table's width: if it can be, one of mere text."""
    counts, width = [len(_filled(fields)) for fields in rows], usual_width(rows)
    fitting = [i for i, fields in enumerate(rows) if abs(len(fields) - width) <= 1]
    most = max(counts[i] for i in fitting)
    wide = [i for i, count in enumerate(counts) if 2 * count > most] or fitting
    first = next(i for i in wide if i in fitting)
    return wide[0] if any(map(is_number, rows[first])) else first


def _without_questions(header: Record, rows: list[Record], file: DataFile) -> list[Record]:
    """Pass over a survey's rows of questions. Refuse any other text above columns of numbers."""
    textual = list(itertools.takewhile(lambda row: not any(map(is_number, row[1])), rows[:5]))
    rest = [fields for _, fields in rows[len(textual) : len(textual) + 20]]
    columns = itertools.zip_longest(*rest, fillvalue="")
    numeric = [2 * sum(map(is_number, column)) > len(rest) for column in columns]

    def words(row: Record) -> list[str]:
        return [x for x in _filled(list(itertools.compress(row[1], numeric))) if x not in MISSING]

    def is_prose(row: Record) -> bool:
        """Tell the likes of questions, which differ and hold spaces or quotation marks."""
        return 2 * len({x for x in words(row) if re.search(r'[\s"]', x)}) > len(words(row))

    further = [row for row in textual if len(words(row)) > 1 or '"' in "".join(words(row))]
    if further and (is_prose(header) or not is_prose(further[-1])):
        lines = [line for line, _ in further]
        raise SemError(
            f"{file} has more than one row of text above its numbers: line {header[0]} "
            f"({listing(_filled(header[1]), 3)}) and line {lines[0]} "
            f"({listing(_filled(further[0][1]), 3)}). If the names are on line {header[0]}, set "
            f"{option('drop_lines', lines)}; if on line {lines[-1]}, "
            f"{option('header_line', lines[-1])}."
        )
    return rows[rows.index(further[-1]) + 1 :] if further else rows
