"""Read the user's files, and remember them so that no output replaces one."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlsem import limits
from mlsem.arguments import several
from mlsem.data.reading import typed
from mlsem.data.reading.cells import from_text
from mlsem.data.reading.options import DataFile, File, option
from mlsem.data.reading.rows import sheet_rows, text_rows
from mlsem.data.reading.table import table_of
from mlsem.errors import SemError, SemWarning, warn

_LAYOUT = ("decimal", "header_line", "drop_lines", "names")
_OPTIONS = {
    "text": ("sep", "encoding", *_LAYOUT),
    "Excel": ("sheet", *_LAYOUT),
    "SPSS": ("encoding", "value_labels"),
    "Stata": ("encoding", "value_labels"),
    "Parquet": (),
}
_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm"), "Excel"),
    **dict.fromkeys((".sav", ".zsav"), "SPSS"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    ".dta": "Stata",
}
_UNSUPPORTED = ".xls .xlsb .ods .numbers .rds .rdata .rda .sas7bdat .por .json .zip .gz"
_ROWS = {"text": text_rows, "Excel": sheet_rows}
_inputs: set[Path] = set()


def is_input(path: Path) -> bool:
    """Tell whether this process has read that file, under any of its names."""
    return path.exists() and any(known.exists() and path.samefile(known) for known in _inputs)


@contextmanager
def reading(path: str | os.PathLike[str], kind: str, advice: str = "") -> Iterator[None]:
    """Turn every way in which reading can fail into one message that names the file."""
    name = os.fspath(path)
    try:
        if name != "-":
            os.stat(name)
            _inputs.add(Path(name).absolute())
        yield
    except (SemError, SemWarning):
        raise
    except OSError as error:
        raise SemError(f"Cannot read '{name}': {error.strerror or error}.") from None
    except UnicodeError as error:
        encoding = str(getattr(error, "encoding", "valid")).upper()
        raise SemError(f"'{name}' is not {encoding} text. Save it as UTF-8{advice}.") from None
    except Exception as error:  # each library has exceptions of its own for a damaged file
        raise SemError(f"Cannot read '{name}' as {kind}: {error}".strip()) from error


def read_text(path: str | Path) -> str:
    """Read a model's file."""
    with reading(path, "text"):
        return unicodedata.normalize("NFC", Path(path).read_text(encoding="utf-8-sig"))


@contextmanager
def _opened(file: File) -> Iterator[str]:
    """Name the file's format, and refuse options that are not for it."""
    suffix = Path(file.path).suffix.lower()
    if suffix in _UNSUPPORTED.split():
        raise SemError(f"{file}: {suffix} files are not supported. Save it as .csv or .xlsx.")
    kind = _FORMATS.get(suffix, "text")
    for name in sorted({name for names in _OPTIONS.values() for name in names}):
        if name not in _OPTIONS[kind] and getattr(file, name, None):
            raise SemError(f"The option {name} is not for {kind} files, such as {file}.")
    advice = (
        f", or name its encoding: {option('encoding', 'cp1252')} for a CSV from Excel on Windows, "
        "or 'utf-16' for its Unicode Text"
    )
    with reading(file.path, kind, advice):
        yield kind


def read_table(file: DataFile, optional: Iterable[str] = ()) -> pd.DataFrame:
    """Read `file.columns`, and the `optional` ones that exist; others may come along.

    The index holds the numbers by which the user finds the rows: lines, or cases from 1.
    """
    labels: typed.Labels = {}
    with _opened(file) as kind:
        if kind in _ROWS:
            with _ROWS[kind](file) as rows:
                data = table_of(rows, file, optional)
        elif kind == "Parquet":
            data = typed.read_parquet(file, optional)
        else:
            reader = "read_sav" if kind == "SPSS" else "read_dta"
            data, labels = typed.read_labelled(file, optional, reader)
    for j, name in enumerate(data.columns):
        if codes := several(file.na.get(name) if isinstance(file.na, Mapping) else file.na):
            data.isetitem(j, _without(data.iloc[:, j], codes, parsed=kind in _ROWS))
    for _, column in data.items():
        _doubt_spellings(column, file)
    typed.apply_labels(data, labels, file)
    return data


def _without(column: pd.Series, codes: Iterable[Any], parsed: bool) -> pd.Series:
    """Blank the missing-value codes. A number matches however it is spelled: -99 or -99.00."""
    texts = pd.Series([str(code).strip() for code in codes])
    numbers = pd.to_numeric(texts, errors="coerce").dropna()
    if column.dtype.kind in "fiu":
        with np.errstate(over="ignore"):
            return column.mask(column.isin([*numbers, *numbers.astype("float32")]))
    cells = column.astype(object)
    found = cells.isin(texts) | pd.to_numeric(cells, errors="coerce").isin(numbers)
    return from_text(column.mask(found)) if parsed and found.any() else column.mask(found)


def _doubt_spellings(column: pd.Series, file: File) -> None:
    """Warn of a label that was typed in two ways, which would count as two categories."""
    values = column.dropna().unique() if column.dtype.kind == "O" else ()
    spellings: dict[str, str] = {}
    for text in map(str, values if len(values) <= limits.CATEGORIES else ()):
        plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if (first := spellings.setdefault(plain, text)) != text:
            warn(
                f"Column '{column.name}' of {file} has both '{first}' and '{text}', which count as "
                "two categories. If they are one, spell them alike."
            )
