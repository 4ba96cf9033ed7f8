"""What the readers of models, data and matrices share: their options and their refusals."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlsem.arguments import several, whole_number
from mlsem.errors import SemError, SemWarning

_inputs: set[Path] = set()  # so that no output replaces one


@dataclass(frozen=True, kw_only=True)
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
        line = self.header_line
        vars(self).update(
            sep=sep,
            header_line=None if line is None else whole_number("header_line", line, 1),
            drop_lines={whole_number("drop_lines", n, 1) for n in several(self.drop_lines)},
            names=[str(name) for name in several(self.names)] or None,
        )


def option(name: str, value: object) -> str:
    """Spell an option for a message, as both Python and the commands take it."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{flag if value else f'no-{flag}'})"
    return f"{name}={value!r} (--{flag} {','.join(map(str, several(value)))})"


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
