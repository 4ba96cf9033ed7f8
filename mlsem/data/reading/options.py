"""The options that settle how a file is read, declared once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mlsem.arguments import several, texts, whole_number
from mlsem.data.columns import require_columns
from mlsem.data.names import spelling
from mlsem.errors import SemError, kind_of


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


@dataclass(frozen=True)
class DataFile(FileOptions):
    """A file with a row for each case.

    Parameters
    ----------
    path : str or path-like
        The file. Its extension names the format; any that is not known is read as text.
    columns : sequence of str, optional
        The columns to read. The others take no memory.
    na : value, sequence or dict, optional
        Codes for missing values, such as -99, or a dict of them by column. Blanks, `NA`, `N/A`,
        `NaN`, `NULL` and `.` are missing in any case, as are SPSS's and Stata's own codes.
    value_labels : bool or sequence of str
        SPSS or Stata columns to read as ordered categories, named by their value labels and in
        the order of their codes. True takes all that have labels.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    columns: Sequence[str] | None = None
    na: float | str | Sequence[float | str] | Mapping[str, Any] | None = None
    value_labels: bool | str | Sequence[str] = False

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise SemError(f"path must be a file's name, not {kind_of(self.path)}.")
        super().__post_init__()
        columns, labels = self.columns, self.value_labels
        vars(self).update(
            path=os.path.expanduser(self.path),
            columns=None if columns is None else list(dict.fromkeys(texts("columns", columns))),
            na=self.na if isinstance(self.na, Mapping) else several(self.na),
            value_labels=labels if isinstance(labels, bool) else texts("value_labels", labels),
        )

    def __str__(self) -> str:
        return f"'{os.fspath(self.path)}'"

    def chosen(self, available: Sequence[str], optional: Iterable[str]) -> list[int]:
        """Return the places of the columns to read, with those `optional` ones that exist."""
        if isinstance(self.na, Mapping):
            columns_named(texts("na", self.na.keys()), available, f"{self}, for na")
        if self.columns is None:
            return list(range(len(available)))
        wanted = {*columns_named(self.columns, available, str(self)), *optional}
        if wanted.isdisjoint(available):
            raise SemError(f"No column of {self} is chosen. Leave columns out to read them all.")
        return [j for j, name in enumerate(available) if name in wanted]


def columns_named(names: Iterable[str], available: Sequence[str], where: str) -> list[str]:
    """Return each name as the file spells it."""
    found = [spelling(name, available) for name in names]
    require_columns(available, found, where)
    return found


def option(name: str, value: object) -> str:
    """Spell an option for a message, as both Python and the commands take it."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{flag if value else f'no-{flag}'})"
    return f"{name}={value!r} (--{flag} {','.join(map(str, several(value)))})"
