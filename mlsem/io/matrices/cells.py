"""Split a table's text into lines of words and cells, and read a cell as journals print it."""

import csv
import itertools
import math
import re
import unicodedata
from typing import Any, NamedTuple

from mlsem.errors import SemError
from mlsem.io.inputs import either_mark, option
from mlsem.io.matrices.source import MatrixFile, contents

NOT_AVAILABLE = ("NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "<NA>", "#N/A")

_DASHES = r"\-‐‑‒–—―−﹣－"
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．（）", "0123456789.()")
_SIGNS = "*∗⁎＊†‡§+#ᵃᵇᶜᵈ"  # of significance, or of a footnote
_MARKS = rf"(?:[{_SIGNS}]|(?<=\d\d)[a-d]|\s?\(?n\.?s\.?\)?)*"
_NO_VALUE = re.compile(rf"\(?[{_DASHES}_.…]+\)?|[\d.,]+(%|[{_DASHES}][\d.,]+)")  # or a range
_INTERVAL = re.compile(rf"\[\s*[{_DASHES}]?[\d.,]+[,;]\s*[{_DASHES}]?[\d.,]+\s*\]")
_GROUPED = re.compile(rf"[{_DASHES}]?[1-9]\d{{0,2}}([ '’]\d{{3}})+([.,]\d+)?")
_RULE = re.compile(rf"[\s{_DASHES}_=+|:─━]*[{_DASHES}_=─━]{{3}}[\s{_DASHES}_=+|:─━]*")
_P_VALUES = re.compile(r"\s+\|(\s+[01]\.\d{4})+\s*")  # below each row of Stata's pwcorr
_NOTE = re.compile(r"\W*(notes?|notas?|anmerkung(en)?|source)(\s*[.:]|\W*$)", re.I)
_NUMBER = {
    mark: re.compile(
        rf"\**(?P<open>[(\[])?(?P<sign>[{_DASHES}+])?\s?"
        rf"(?P<digits>(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        rf"(?P<power>[eE][-+]?\d+)?(?P<marks>{_MARKS})(?(open)[)\]]{_MARKS})",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class Entry(NamedTuple):
    """A place in the table. Its value is NaN for a blank, a dash or the like."""

    text: str
    value: float = math.nan
    bracketed: bool = False
    starred: bool = False

    @property
    def is_number(self) -> bool:
        """Whether the cell has a value."""
        return not math.isnan(self.value)


BLANK = Entry("")


class Line(NamedTuple):
    """A line's words and cells. Between separators other than spaces, blanks keep their place."""

    number: int
    items: list[str | Entry]

    @property
    def words(self) -> list[str]:
        """Every item, as it was written."""
        return [item if isinstance(item, str) else item.text for item in self.items]


class Printout(NamedTuple):
    """The lines above the table's note, whether spaces separate their cells, and the note."""

    lines: list[Line]
    spaced: bool
    note: str


def text_of(source: MatrixFile) -> Printout:
    """Read the source, find its decimal mark and separator, and split its lines."""
    text, mark, sep = contents(source), source.decimal, source.sep
    if not isinstance(text, str):
        texts = "\t".join(cell for row in text for cell in row if isinstance(cell, str))
        mark, sep = mark or _decimal_mark(_INTERVAL.sub("", texts), source), "\t"
        text = "\n".join("\t".join(_spelled(cell, mark) for cell in row) for row in text)
    text = re.sub("[\ufeff\u200b\u00ad]", "", unicodedata.normalize("NFC", text))
    text = text.translate(_FULL_WIDTH)
    if "\0" in text:
        raise SemError(
            f"There is a zero byte in {source}, so it is damaged or is not text. If it is UTF-16, "
            f"set {option('encoding', 'utf-16-le')}."
        )
    rows = text.splitlines() if "\n" in text.strip() else re.split(r"\r| / ", text)
    lines, note, ended = dict[int, str](), list[str](), False
    for number, line in enumerate(rows, 1):
        if not source.keeps(number):
            continue
        if ended or _NOTE.match(line):  # below the figures, a note runs to the end
            note.append(line)
            ended = ended or any(re.search(r"[.,]\d\d", x) for x in lines.values())
        elif not _RULE.fullmatch(line) and not _P_VALUES.fullmatch(line):
            lines[number] = _INTERVAL.sub("", line).replace("±", " ")
    mark = mark or _decimal_mark("\n".join(lines.values()), source)
    sep = sep or _separator(list(lines.values()), mark)
    split = [Line(number, _items(line, sep, mark)) for number, line in lines.items()]
    return Printout([line for line in split if any(line.words)], sep == " ", " ".join(note))


def closed_up(lines: list[Line]) -> list[Line]:
    """Drop the blanks, and join each minus sign that stands apart to its number."""
    lines = [Line(line.number, [x for x in line.items if x != BLANK]) for line in lines]
    counts = [sum(bool(re.search(r"[.,]\d", word)) for word in line.words) for line in lines]
    steps = [below - above for above, below in itertools.pairwise(counts)]
    # Only in a lower triangle, whose lines grow, is a dash before a number never the diagonal.
    return list(map(_signed, lines)) if steps.count(1) > max(steps.count(-1), 1) else lines


def _signed(line: Line) -> Line:
    items: list[str | Entry] = []
    for item in line.items:
        after_dash = items and items[-1] in [Entry(dash) for dash in "-−–"]
        if after_dash and isinstance(item, Entry) and 0 < item.value < 1:
            items[-1] = item._replace(text=f"-{item.text}", value=-item.value)
        else:
            items.append(item)
    return Line(line.number, items)


def _spelled(cell: Any, mark: str) -> str:
    """Write a sheet's cell so that a number reads back as itself."""
    return repr(cell).replace(".", mark) if isinstance(cell, float) else " ".join(str(cell).split())


def _decimal_mark(text: str, source: MatrixFile) -> str:
    """Take the comma if more numbers have it than show that it is a separator or the point is."""
    words = re.split(r'[\s;|"]+', text)
    commas = [x for x in words if re.search(r",\d", x) and _NUMBER[","].fullmatch(x)]
    lists = [x for x in words if x not in commas and re.search(r"\w,\S", x)]
    points = [x for x in words if x not in commas and re.search(r"\.\d", x)]
    mark = "," if len(commas) > len(lists) + len(points) else "."
    shown = commas if mark == "," else points if ";" in text else []
    if shown and all(re.fullmatch(r"\W?[1-9]\d{0,2}[.,]\d{3}", x) for x in shown):
        raise SemError(f"In {source}, {either_mark(shown[0], mark)}")
    return mark


def _separator(lines: list[str], mark: str) -> str:
    """Take the first that stands beside a number in half of the lines that have several."""
    if mark == ".":
        lines = [re.sub(r"(?<![\d.,])[1-9]\d{0,2}(,\d{3})+(?![\d,])", "0", x) for x in lines]
    else:
        lines = [re.sub(r",(?=\d)", ".", line) for line in lines]
    lines = [x.strip() for x in lines if len(re.findall(r"\d*\.?\d+", x)) > 1] or lines
    for sep in ",\t|;":
        beside = re.compile(rf'[\d*)][ "]*[{sep}]|[{sep}][ "]*[{_DASHES}.\d]')
        if 2 * sum(bool(beside.search(line)) for line in lines) >= max(len(lines), 1):
            return sep
    return " "


def _items(line: str, sep: str, mark: str) -> list[str | Entry]:
    if sep == " ":
        return _words(line, mark)
    if sep == "|":
        line = line.strip().removeprefix("|").removesuffix("|")
    try:
        fields = next(csv.reader([line], delimiter=sep, skipinitialspace=True))
    except csv.Error as error:
        raise SemError(f"Cannot read the line that starts {line[:40]!r}: {error}.") from None
    items: list[str | Entry] = []
    for field in (" ".join(field.split()) for field in fields):
        if _GROUPED.fullmatch(field):
            field = re.sub("[ '’]", "", field)
        if cell := _cell(field, mark):
            items.append(cell)
            continue
        parts = _words(field, mark)  # a mean and its SD may share a field
        items += (parts or [BLANK]) if all(isinstance(x, Entry) for x in parts) else [field]
    return items


def _words(text: str, mark: str) -> list[str | Entry]:
    text = re.sub(rf"(?<=\d)\s([{_SIGNS}]+|ns|n\.s\.)(?!\S)", r"\1", text)
    words = (word.strip('"').rstrip(",;") for word in re.findall(r'"[^"]*"|\S+', text))
    return [_cell(word, mark) or word for word in words if word]


def _cell(text: str, mark: str) -> Entry | None:
    """Read a number with its sign, brackets and stars, or a mark for none. Words give None."""
    if found := _NUMBER[mark].fullmatch(text):
        digits = found["digits"].replace("," if mark == "." else ".", "").replace(",", ".")
        value = float(digits + (found["power"] or ""))
        value = value if found["sign"] in (None, "+") else -value
        return Entry(text, value, bool(found["open"]), bool(found["marks"]))
    return Entry(text) if text in NOT_AVAILABLE or _NO_VALUE.fullmatch(text) else None
