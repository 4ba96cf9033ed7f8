"""What the readers of models, data and matrices share: their options and their refusals."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from mlsem.arguments import several, whole_number
from mlsem.errors import SemError, SemWarning, listing

_LAYOUT = ("decimal", "header_line", "drop_lines", "names")
_OPTIONS = {
    "text": ("sep", "encoding", *_LAYOUT),
    "Excel": ("sheet", *_LAYOUT),
    "SPSS": ("encoding", "value_labels"),
    "Stata": ("encoding", "value_labels"),
    "Parquet": (),
}
_FORMATS = {".xlsx": "Excel", ".xlsm": "Excel", ".sav": "SPSS", ".zsav": "SPSS", ".dta": "Stata"}
_FORMATS |= {".parquet": "Parquet", ".pq": "Parquet"}
_UNSUPPORTED = ".xls .xlsb .ods .numbers .rds .rdata .rda .sas7bdat .por .json .zip .gz .pdf .docx"
ENCODING_ADVICE = (
    ", or name its encoding: encoding='cp1252' (--encoding cp1252) for a CSV from Excel on "
    "Windows, or 'utf-16' for its Unicode Text"
)

_inputs: set[Path] = set()  # so that no output replaces one


@dataclass(kw_only=True)
class FileOptions:
    """How a file of cases or a published matrix is laid out.

    Parameters
    ----------
    sep : str, optional
        The character between the fields of a text file, or "tab" or "space". Found by default.
    decimal : {".", ","}, optional
        The decimal mark; the other mark may then group thousands. Found by default.
    encoding : str, optional
        The encoding of a text, SPSS or Stata file, such as "cp1252". Text is UTF-8 by default.
    sheet : str, optional
        The sheet's name, in a workbook that has several.
    header_line : int, optional
        The line that names the columns, counting from 1. Found by default.
    drop_lines : int or sequence of int
        The numbers of lines to leave out, such as a row of units or of totals.
    names : sequence of str, optional
        The variables' names, where there are none or to replace those on `header_line`.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    drop_lines: int | Iterable[int] = ()
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("decimal", "encoding", "sheet"):
            if not isinstance(value := getattr(self, name), str | None):
                raise SemError(f"{name} must be text, not {value!r}.")
        if self.decimal not in (None, ".", ","):
            raise SemError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        sep = {"tab": "\t", r"\t": "\t", "space": " "}.get(str(self.sep), self.sep)
        if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
            raise SemError(f"sep must be one character, 'tab' or 'space', not {sep!r}.")
        self.sep, self.names = sep, [str(name) for name in several(self.names)] or None
        if self.header_line is not None:
            self.header_line = whole_number("header_line", self.header_line, 1)
        self.drop_lines = self.dropped = {
            whole_number("drop_lines", n, 1) for n in several(self.drop_lines)
        }

    def keeps(self, line: int) -> bool:
        """Tell whether `header_line` and `drop_lines` leave this line in."""
        return line >= (self.header_line or 1) and line not in self.dropped

    def format_of(self, path: str | os.PathLike[str]) -> str:
        """Name a file's format, and refuse options that are not for it."""
        suffix = Path(path).suffix.lower()
        if suffix in _UNSUPPORTED.split():
            raise SemError(f"{self}: {suffix} files are not supported. Save it as .csv or .xlsx.")
        kind = _FORMATS.get(suffix, "text")
        for name in ("sep", "encoding", "sheet", "value_labels", *_LAYOUT):
            if name not in _OPTIONS[kind] and getattr(self, name, None):
                raise SemError(f"The option {name} is not for {kind} files, such as {self}.")
        return kind

    def open(self, path: str | os.PathLike[str]) -> TextIO:
        """Open a text file; "-" is standard input."""
        piped = path == "-"
        return open(0 if piped else path, encoding=self.encoding or "utf-8", closefd=not piped)

    def sheet_among(self, names: Sequence[str], filled: Sequence[str]) -> str:
        """Take the sheet that is named, or else the only one that is `filled`."""
        if self.sheet is None and len(filled) > 1:
            raise SemError(
                f"{self} has several sheets: {listing(filled)}. Choose one, as with "
                f"{option('sheet', filled[0])}."
            )
        if self.sheet not in (None, *names):
            raise SemError(f"{self} has no sheet {self.sheet!r}. It has: {listing(names)}.")
        return self.sheet or (filled or names)[0]


def option(name: str, value: object) -> str:
    """Spell an option for a message, as both Python and the commands take it."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{flag if value else f'no-{flag}'})"
    return f"{name}={value!r} (--{flag} {','.join(map(str, several(value)))})"


def either_mark(number: str, mark: str) -> str:
    """Say how to settle whether `mark` is a number's decimal mark or groups its thousands."""
    return (
        f"'{number}' may be {number.replace(mark, '.')} or {number.replace(mark, '')}. Set "
        f"{option('decimal', mark)} for the first, or "
        f"{option('decimal', '.' if mark == ',' else ',')} for the second."
    )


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
