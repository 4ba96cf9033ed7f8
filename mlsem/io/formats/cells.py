"""Cells to columns: what is missing, which mark is the decimal one, and what stays text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from mlsem.data.columns import Unreadable
from mlsem.io.inputs import either_mark

MISSING = frozenset(
    ("", ".", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NULL!")
)
_TRUTH = {"true": 1, "false": 0}
_OTHER = {".": ",", ",": "."}
_EITHER = r"[-+−]?[1-9]\d{0,2}[MARK]\d{3}$"  # 1.234 and 1,234 show neither mark
_WHOLE = r"(?:\d*|\d{1,3}(?:[OTHER '’]\d{3})+)"
_SHOWS_MARK = rf"(?!{_EITHER})[-+−]?{_WHOLE}[MARK]\d+(?:[eE][-+]?\d+)?$"
_NUMBER = rf"[-+−]?(?=[MARK]?\d){_WHOLE}(?:[MARK]\d*)?(?:[eE][-+]?\d+)?$"
_MEASURED = r"-\d*[MARK]|\d*[MARK]0\d"  # no label looks like -3.1 or 2.05
_LABEL = r"0\d|\d{16}|\d*[MARK]0*[1-9]"  # as numbers, 007 would be 7, and 1.10 would be 1.1
_either, _shows, _number, _measured, _label = (
    {x: re.compile(f"(?m)^(?:{form})".replace("MARK", x).replace("OTHER", _OTHER[x])) for x in ".,"}
    for form in (_EITHER, _SHOWS_MARK, _NUMBER, _MEASURED, _LABEL)
)


def tidy(text: str) -> str:
    """Give a name or label one spelling: no padding, and accents joined to their letters."""
    return unicodedata.normalize("NFC", text).strip().strip("\ufeff\u200b")


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return any(pattern.fullmatch(cell.strip()) for pattern in _number.values())


def _joined(cells: Iterable[Any]) -> str:
    """Put a column's texts on a line each, to search them at once."""
    return "\n".join([cell.strip() for cell in cells if isinstance(cell, str)])


def _usual_mark(columns: Iterable[str], separator: str | None) -> str | None:
    """Return the decimal mark of most `_joined` columns, or None if none shows any."""
    votes = Counter[str]()
    for text in columns:
        if _shows[","].search(text):
            votes[","] += 1
        elif _shows["."].search(text) or (separator != ";" and _either["."].search(text)):
            votes["."] += 1
    return max(".," if separator == "," else ",.", key=votes.__getitem__) if votes else None


def _column_mark(text: str, usual: str | None, separator: str | None) -> str | Unreadable:
    """Return a `_joined` column's decimal mark, or the reason why it cannot be known."""
    if _shows[","].search(text):  # among points, '1,3' may be two answers, and stays text
        return "," if usual == "," and not _shows["."].search(text) else "."
    found = _either[","].search(text) or _either["."].search(text)
    if not found or _shows["."].search(text):
        return "."
    cell, mark = found[0], found[0][-4]
    if separator == ",":
        is_decimal = mark == "."
    else:  # beside 987, 1.012 may be 1012
        is_decimal = mark == usual and not (mark == "." and re.search(r"(?m)^\d{3}$", text))
    return mark if is_decimal else Unreadable(either_mark(cell, mark))


def measured_columns(
    starts: Mapping[int, Iterable[str]], separator: str, decimal: str | None
) -> tuple[set[int], str | None]:
    """From columns' first cells, find those whose spelling need not be kept, and the usual mark."""
    texts = {j: _joined(cells) for j, cells in starts.items()}
    usual, found = decimal or _usual_mark(texts.values(), separator), set()
    for j, text in texts.items():
        mark = decimal or _column_mark(text, usual, separator)
        if isinstance(mark, Unreadable) or not _number[mark].search(text):
            continue
        if _measured[mark].search(text) or not _label[mark].search(text):
            found.add(j)
    return found, usual


def typed_columns(
    cells: pd.DataFrame, separator: str | None, usual: str | None, decimal: str | None
) -> pd.DataFrame:
    """Parse the columns that are not numbers yet. `usual` is the file's mark, if it is known."""
    data, kinds = cells.copy(deep=False), [dtype.kind for dtype in cells.dtypes]
    texts = {j: _joined(data.iloc[:, j].unique()) for j, x in enumerate(kinds) if x not in "fiu"}
    usual = usual or _usual_mark(texts.values(), separator)
    for j, text in texts.items():
        data.isetitem(j, _parsed(data.iloc[:, j], decimal or _column_mark(text, usual, separator)))
    return data


def _parsed(column: pd.Series, mark: str | Unreadable) -> pd.Series:
    """Return numbers if all cells are numbers and no two labels would merge; else text.

    Only text is parsed: a cell that is a number already keeps its value.
    """
    codes, uniques = pd.factorize(column)
    cells = pd.Series([_plain(cell, mark) for cell in uniques.tolist()], dtype=object).dropna()
    if {str(cell).lower() for cell in cells} <= _TRUTH.keys():
        cells = cells.map(lambda cell: _TRUTH[str(cell).lower()])
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers.isna().any() or _are_labels(cells, numbers):
        numbers = cells.map(lambda cell: cell if isinstance(cell, Unreadable) else str(cell))
    return numbers.reindex(codes).set_axis(column.index)


def _plain(cell: Any, mark: str | Unreadable) -> Any:
    """Spell a number Python's way, tidy other text, and return None for a missing value."""
    if not isinstance(cell, str):
        return cell
    number = unicodedata.normalize("NFKC", cell).strip()
    if isinstance(mark, Unreadable):
        if is_number(number) and re.search("[.,]", number):
            return mark
    elif _number[mark].fullmatch(number):
        return re.sub(f"[{_OTHER[mark]} '’]", "", number).replace(mark, ".").replace("−", "-")
    return None if tidy(cell) in MISSING else tidy(cell)


def _are_labels(cells: pd.Series, numbers: pd.Series) -> bool:
    """Tell whether numbers would lose digits, or merge 1.1 with 1.10. But 3.0 is 3."""
    text = _joined(map(str, cells))
    if _measured["."].search(text):
        return False
    spellings = set(re.sub(r"(?m)^\+|\.0*$", "", text).split())
    return len(spellings) > numbers.nunique() or bool(re.search(r"(?m)^\d{16,}$", text))
