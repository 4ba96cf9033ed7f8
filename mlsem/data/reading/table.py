"""Find the table among a file's rows: its names, its cases, and what does not belong."""

import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from mlsem.data.reading.cells import MISSING, is_number, parse_cells, tidy
from mlsem.data.reading.options import DataFile, option
from mlsem.data.reading.rows import HEAD, Row, Rows
from mlsem.errors import SemError, listing, warn

_SUMMARY = re.compile(
    r"((grand )?totals?|sum|mean|average|median|sd|summe|gesamt|mittelwert|moyenne):?", re.I
)
_MISJUDGED = (
    " If the layout was misjudged, set sep, header_line or names (--sep, --header-line, --names). "
    "A covariance matrix is read by read_cov (--sample-nobs)."
)


def table_of(source: Rows, file: DataFile, optional: Iterable[str]) -> pd.DataFrame:
    """Read the chosen columns. The index holds the rows' line numbers."""
    head = list(itertools.islice(source.rows, HEAD))
    if not head:
        raise SemError(f"{file} is empty" + (" from header_line on." if file.header_line else "."))
    head += itertools.islice(source.rows, len(head[-1][1]))  # so that it holds a whole matrix
    width = Counter(len(fields) for _, fields in reversed(head)).most_common(1)[0][0]
    names, head = _header(head, width, file)
    names = _aligned(names, head, width, source.quoted)
    places = file.chosen(names, optional)
    if len(names) - len(head) in (0, 1):  # only whole can a covariance matrix be recognised
        places = list(range(len(names)))
    rows = _checked(itertools.chain(head, source.rows), len(names), head, file)
    picked = ((line, map(fields.__getitem__, places)) for line, fields in rows)
    data = parse_cells(picked, [names[j] for j in places], file, source.separator)
    _doubt_last_row(data, file)
    if "" in data:  # spreadsheets add empty columns
        data = data.loc[:, (data.columns != "") | data.notna().any().to_numpy()]
    return data


def _filled(fields: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, fields) if cell]


def _header(head: list[Row], width: int, file: DataFile) -> tuple[list[str], list[Row]]:
    """Return the names, and the rows below them. Rows above them are titles."""
    if file.names is not None:
        return [tidy(name) for name in file.names], head[file.header_line is not None :]
    at = 0
    if file.header_line is None:
        at = _header_place([fields for _, fields in head], width)
    (line, fields), below = head[at], head[at + 1 :]
    if file.header_line is None and 2 * sum(map(is_number, fields)) > len(_filled(fields)):
        raise SemError(
            f"Line {line} of {file} has numbers ({listing(_filled(fields), 4)}) where the columns' "
            f"names should be. Give them, as with {option('names', ['x1', 'x2'])}; or if these "
            f"are the names, set {option('header_line', line)}."
        )
    if second := _further_headers(below):
        raise SemError(
            f"{file} has more than one row of text above its numbers: line {line} "
            f"({listing(_filled(fields), 3)}) and line {second[0]} "
            f"({listing(_filled(below[0][1]), 3)}). If the names are on line {line}, set "
            f"{option('drop_lines', second)}; if on line {second[-1]}, "
            f"{option('header_line', second[-1])}."
        )
    return [tidy(name) for name in fields], below


def _header_place(rows: Sequence[Sequence[str]], width: int) -> int:
    """Find the first row that fills most of the table's width: if it can be, one of mere text."""
    counts = [len(_filled(fields)) for fields in rows]
    fitting = [i for i, fields in enumerate(rows) if abs(len(fields) - width) <= 1]
    most = max(counts[i] for i in fitting)
    wide = [i for i, count in enumerate(counts) if 2 * count > most]
    first = next(i for i in wide if i in fitting)
    return wide[0] if any(map(is_number, rows[first])) else first


def _further_headers(rows: Sequence[Row]) -> list[int]:
    """List the leading rows with no number, and with text in columns that go on as numbers."""
    textual = list(itertools.takewhile(lambda row: not any(map(is_number, row[1])), rows[:5]))
    rest = [fields for _, fields in rows[len(textual) : len(textual) + 20]]
    columns = itertools.zip_longest(*rest, fillvalue="")
    numeric = [2 * sum(map(is_number, column)) > len(rest) for column in columns]

    def count_words(fields: Sequence[str]) -> int:
        return sum(cell.strip() not in MISSING for cell in itertools.compress(fields, numeric))

    return [line for line, fields in textual if count_words(fields) > 1]


def _aligned(names: list[str], head: Sequence[Row], width: int, quoted: bool) -> list[str]:
    """Allow for a separator that ends only the header or only the rows, and for R's row names."""
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) == width - 1:
        if not any(fields[-1].strip() for _, fields in head):
            return [*names, ""]
        if quoted and len({fields[0] for _, fields in head}) == len(head):
            return ["", *names]
    return names


def _checked(rows: Iterable[Row], width: int, head: Sequence[Row], file: DataFile) -> Iterator[Row]:
    """Refuse a row whose cells may have slipped, and a closing row of totals."""
    last: deque[Row] = deque(maxlen=8)
    for row in rows:
        line, fields = row
        if len(fields) != width:
            remedy = f"Correct it, or leave it out with {option('drop_lines', [line])}."
            if row is head[0]:
                remedy += _MISJUDGED
            raise SemError(
                f"Line {line} of {file} ({listing(fields, 3)[:60]}) has {len(fields)} field(s) for "
                f"{width} names, so its values cannot be matched to their columns. {remedy}"
            )
        last.append(row)
        yield row
    # A label that recurs is a value of its column.
    uses = Counter(x for fields in dict([*head, *last]).values() for x in set(_filled(fields)))
    labels = {line: _filled(fields)[0] for line, fields in last}
    if found := {n: x for n, x in labels.items() if _SUMMARY.fullmatch(x) and uses[x] == 1}:
        raise SemError(
            f"Line {listing(found)} of {file} ({listing(found.values())}) looks like a summary, "
            f"not a case. Leave it out with {option('drop_lines', list(found))}."
        )


def _doubt_last_row(data: pd.DataFrame, file: DataFile) -> None:
    """Warn of totals or means that have no label."""
    columns = (column.to_numpy(float) for _, column in data.items() if column.dtype.kind in "fi")
    with np.errstate(all="ignore"):
        facts = [
            (c[-1], np.nansum(c[:-1]), np.count_nonzero(~np.isnan(c[:-1])))
            for c in columns
            if len(c) > 10 and abs(c[-1]) > 0 and np.nanmax(c) > np.nanmin(c)
        ]
    last, sums, counts = np.reshape(facts, (-1, 3)).T
    for what, rest in (("sum", sums), ("mean", sums / counts)):
        if np.isclose(last, rest, rtol=1e-5).sum() > max(1, len(last) / 2):
            line = int(data.index[-1])
            warn(
                f"Line {line} of {file} holds the {what} of the rows above it. If it is not a "
                f"case, the results are wrong: leave it out with {option('drop_lines', [line])}."
            )
