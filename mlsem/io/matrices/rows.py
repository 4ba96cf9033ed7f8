"""Tell a table's rows from its title, header and note, and each row's name from its cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlsem.errors import SemError
from mlsem.io.inputs import option
from mlsem.io.matrices.cells import BLANK, NOT_AVAILABLE, Entry, Line, Printout, closed_up
from mlsem.io.matrices.headings import (
    CORNER,
    TITLE,
    counter,
    counts_columns,
    headings_of,
    is_header,
    statistic,
)
from mlsem.io.matrices.source import MatrixFile

_ASIDE = re.compile(r"\([^()]*\)")
_PRINTOUT = re.compile(r"\s*(pearson(.s)? (correlation|r)|correlation coefficient)$", re.I)
_BELOW_EACH_ROW = re.compile(r"sig\..*|p|p.values?|n", re.I)  # in a printout of SPSS or jamovi


@dataclass
class TableRow:
    """A line as its number in the table, its name and its cells; any of them may be missing."""

    line: int
    counter: int | None
    name: str
    cells: list[Entry]

    @property
    def filled(self) -> list[Entry]:
        """The cells up to the last that is not blank."""
        ends = [j + 1 for j, cell in enumerate(self.cells) if cell != BLANK]
        return self.cells[: max(ends, default=0)]


class Parts(NamedTuple):
    """A table's header and rows, and the lines of words just above and below the rows."""

    header: list[str]
    rows: list[TableRow]
    before: TableRow | None
    after: TableRow | None
    prose: str


def parts_of(text: Printout, source: MatrixFile, loose: bool) -> Parts:
    """Sort the lines. If `loose`, names may end in a number, and the cells are closed up."""
    lines = closed_up(text.lines) if loose else text.lines
    rows = [_row(line) for line in lines]
    filled = [row for row in rows if row.filled]
    named = sum(bool(row.name) for row in filled) > len(filled) / 2
    if named:
        rows = [_row(line, named) for line in lines]
    headings = [headings_of(line, text.spaced) for line in lines]
    body = _body(rows, headings, named, loose, source)
    names = {row.name for i, row in enumerate(rows) if i in body}
    heads = [i for i in range(body[-1]) if i not in body and is_header(headings[i], names, named)]
    head = 0 if source.header_line else max((i for i in heads if i < body[0]), default=-1)
    header = headings[head] if head >= 0 else []
    if loose and head > 0 and not any(map(statistic, header)):  # a header of two lines
        header = [*filter(statistic, headings[head - 1]), *header]
    numbered = any(rows[i].counter for i in body) and sum(bool(x.counter) for x in rows) > 1
    kept = [i for i in range(head + 1, len(rows)) if i in body or (numbered and rows[i].counter)]
    for i in range(head + 1, len(rows)):
        if i not in heads and not TITLE.match(rows[i].name):
            _refuse_text(lines[i], rows[i], text.spaced, source)
    if loose:
        _end_names_in_numbers([rows[i] for i in kept])
    blocks = [rows[i].line for i in heads if i > kept[0]]
    prose = [" ".join(line.words) for i, line in enumerate(lines) if i not in kept and i != head]
    return Parts(
        header,
        _joined([rows[i] for i in kept], named, numbered, blocks),
        rows[kept[0] - 1] if kept[0] - 1 > head else None,
        rows[kept[-1] + 1] if kept[-1] + 1 < len(rows) else None,
        " ".join([*prose, text.note]),
    )


def _body(
    rows: list[TableRow], headings: list[list[str]], named: bool, loose: bool, source: MatrixFile
) -> list[int]:
    """Return the places of the lines that hold the table's figures."""
    body: list[int] = []
    for i in range(1 if source.header_line else 0, len(rows)):
        numbers = _is_numbering(rows[i], headings[i]) and not (body and statistic(rows[i].name))
        is_title = loose and not body and _ends_in_a_count(rows[i], rows)
        if _has_figures(rows[i], named) and not (numbers or is_title):
            body.append(i)
    if not body:
        raise SemError(
            f"There is no matrix in {source}: no line holds numbers alone, or a name and then "
            "numbers alone."
        )
    return body


def _row(line: Line, named: bool = False) -> TableRow:
    """End the name at the last word. Among named rows, NA is a name too: negative affect."""
    words = line.words
    ends = [j + 1 for j, item in enumerate(line.items) if isinstance(item, str)]
    if named and not ends:
        ends = [j + 1 for j, word in enumerate(words[:2]) if word in NOT_AVAILABLE][:1]
    end = max(ends, default=0)
    name = " ".join(filter(None, words[:end]))
    found = re.match(r"(?:[(\[]?(\d{1,3})(?:[.):\]]\s+|[.):\]](?=\D)|\s+(?=\D)))", name)
    cells = [item for item in line.items[end:] if isinstance(item, Entry)]
    name = name[found.end() :] if found else name
    return TableRow(line.number, int(found[1]) if found else None, name.strip("*†‡ᵃᵇᶜᵈ: "), cells)


def _ends_in_a_count(row: TableRow, rows: list[TableRow]) -> bool:
    """Tell a title such as "Study 2" from a first row such as "Age 1" or "Item 2"."""
    is_unique = [other.name for other in rows].count(row.name) == 1
    texts = [cell.text for cell in row.filled]
    return is_unique and not row.counter and len(texts) == 1 and (counter(texts[0]) or 0) > 1


def _has_figures(row: TableRow, named: bool) -> bool:
    cells = [cell for cell in row.filled if cell.text not in ("", *NOT_AVAILABLE)]
    is_title = row.counter is None and len(cells) < 2 and TITLE.search(_PRINTOUT.sub("", row.name))
    sentence = re.search(r"[<=>≤≥]", _ASIDE.sub("", row.name)) or _has_decimals(row.name)
    is_note = re.search(r"[<=>≤≥]$", row.name) or (sentence and len(cells) < 2)
    is_aside = named and not row.name and all(cell.bracketed for cell in cells)  # such as p-values
    return bool(cells) and not (is_title or is_note or is_aside)


def _is_numbering(row: TableRow, headings: Sequence[str]) -> bool:
    """Tell a header such as "Variable M SD 1 2 3" from a row of whole numbers."""
    if not counts_columns(headings):
        return False
    first = next(n for word in headings if (n := counter(word)) is not None)
    if not row.name or CORNER.match(row.name) or sum(map(bool, map(statistic, headings))) > 1:
        return first > 0
    return first == 1 and (len(row.filled) > 2 or any(map(statistic, headings)))


def _has_decimals(name: str) -> bool:
    return re.search(r"(?<![\w.,])\d*[.,]\d", _ASIDE.sub("", name)) is not None


def _refuse_text(line: Line, row: TableRow, spaced: bool, source: MatrixFile) -> None:
    """Refuse text among a row's figures, which would otherwise pass for a part of its name."""
    words = [item for item in line.items if isinstance(item, str)]
    is_note = re.search(r"[<=>≤≥]$|\bp ?[<≤]", row.name) or _BELOW_EACH_ROW.fullmatch(row.name)
    is_prose = row.counter is None and len(words) > 3
    if len(words) < 2 or is_note or words[0].startswith("Sig."):
        return
    if (_has_decimals(row.name) and not is_prose) or (not spaced and re.search(r"\d", words[-1])):
        raise SemError(
            f"Line {line.number} of {source} has the text '{words[-1]}' where a number should be. "
            f"Correct it, or leave the line out with {option('drop_lines', line.number)}."
        )


def _end_names_in_numbers(rows: list[TableRow]) -> None:
    """Give "Item 3" or "Time 2" its number back."""
    names = [row.name for row in rows]
    for row in rows:
        more = len(row.cells) > 1 and not re.match(r"\d{3}\b", row.cells[1].text)  # not 1 250.5
        more = more or names.count(row.name) > 1
        whole = row.cells and re.fullmatch(r"\d+([-–]\d+)?", row.cells[0].text)
        if row.name and more and whole and not statistic(row.name):
            row.name += f" {row.cells.pop(0).text}"


def _joined(rows: list[TableRow], named: bool, numbered: bool, blocks: list[int]) -> list[TableRow]:
    """Join the parts of a row that runs over several lines, or several blocks of columns."""
    if any(_PRINTOUT.search(row.name) for row in rows):
        rows = [row for row in rows if not _BELOW_EACH_ROW.fullmatch(row.name)]
    joined: list[TableRow] = []
    for row in rows:
        row.name = _PRINTOUT.sub("", row.name)
        block = max((line for line in blocks if line < row.line), default=0)
        earlier = [x for x in joined if (x.counter, x.name) == (row.counter, row.name)]
        if named and earlier and earlier[0].line < block:
            earlier[0].cells = earlier[0].filled + row.filled
        elif named and joined and not row.name:
            joined[-1].cells = joined[-1].filled + row.filled
        elif numbered and joined and row.counter is None and not joined[-1].filled:
            if statistic(row.name):
                joined.append(row)
            else:
                joined[-1].name, joined[-1].cells = f"{joined[-1].name} {row.name}", row.cells
        elif not (numbered and row.counter is None and len(row.filled) < 2):
            joined.append(row)
    return joined
