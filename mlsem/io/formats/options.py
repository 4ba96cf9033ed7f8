"""The options of a file of cases, and the columns that they choose."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mlsem.arguments import several, texts
from mlsem.data.columns import require_columns
from mlsem.data.names import spelling
from mlsem.errors import SemError, kind_of
from mlsem.io.inputs import FileOptions


@dataclass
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
        self.path = os.path.expanduser(self.path)
        self.na = self.na if isinstance(self.na, Mapping) else several(self.na)
        if self.columns is not None:
            self.columns = list(dict.fromkeys(texts("columns", self.columns)))
        if not isinstance(self.value_labels, bool):
            self.value_labels = texts("value_labels", self.value_labels)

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
