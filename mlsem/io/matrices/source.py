"""What `read_cov` is given: its options, and the text behind a path."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlsem.arguments import choice, flag, real_number, several
from mlsem.errors import SemError, kind_of, listing, require
from mlsem.io.inputs import FileOptions, option, reading

DIAGONALS = ("variances", "alphas", "sds")
NO_DIAGONAL = "diagonal=False (--diagonal none)"
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".sav", ".zsav", ".dta", ".parquet", ".pdf", ".docx")


@dataclass(frozen=True)
class Source(FileOptions):
    """A published matrix, and how it is laid out.

    Parameters
    ----------
    path : str, path-like or sequence of float
        A text or .xlsx file, the table's text itself, or a triangle's numbers row by row.
    sds : sequence or dict, optional
        Standard deviations, which turn correlations into covariances. They replace the table's.
    means : sequence or dict, optional
        Means, which replace the table's.
    lower : bool, optional
        True for the lower triangle and False for the upper, where the two differ or the numbers
        come without a shape. Found by default, and such numbers are then a lower triangle.
    diagonal : bool or {"variances", "alphas", "sds"}, optional
        What the diagonal holds. True is "variances", ones included. "alphas" is any figure that
        stands in place of a 1, and False is a triangle of correlations with no diagonal. Found by
        default.
    """

    path: str | os.PathLike[str] | Sequence[float]
    _: KW_ONLY
    sds: Sequence[float] | Mapping[str, float] | None = None
    means: Sequence[float] | Mapping[str, float] | None = None
    lower: bool | None = None
    diagonal: bool | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checked: dict[str, Any] = {}
        if isinstance(self.path, list | tuple | np.ndarray | pd.Series):
            numbers = (real_number("Each element of the triangle", x) for x in several(self.path))
            checked |= {"path": " ".join(map(repr, numbers)) + "\n", "decimal": "."}
        elif not isinstance(self.path, str | os.PathLike):
            raise SemError(
                "path must be a file's name, a table's text or a list of numbers, not "
                f"{kind_of(self.path)}."
            )
        if self.lower is not None:
            checked["lower"] = flag("lower", self.lower)
        if isinstance(self.diagonal, str):
            checked["diagonal"] = choice("diagonal", self.diagonal, DIAGONALS)
        elif self.diagonal is not None:
            checked["diagonal"] = "variances" if flag("diagonal", self.diagonal) else False
        vars(self).update(checked)

    @property
    def file(self) -> str | None:
        """The file's name, or None if `path` is the table itself."""
        if isinstance(self.path, os.PathLike):
            return os.path.expanduser(self.path)
        text = str(self.path)
        numbers = re.search(r"\d\**[\s,;]+[-−.\d]+[\s,;*]*$", text) and not os.path.exists(text)
        return None if numbers or re.search(r"[\n\r]", text) else os.path.expanduser(text)

    def __str__(self) -> str:
        return "the table" if self.file is None else f"'{self.file}'"


def contents(source: Source) -> str | list[list[Any]]:
    """Return the table's text, or a sheet's cells with their own types."""
    file = source.file
    suffix = Path(file or "").suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise SemError(f"A matrix is read from text or .xlsx, not from {source}. Paste it as text.")
    for name in ("sep", "encoding") if suffix in _WORKBOOKS else ("sheet",):
        if getattr(source, name):
            kind = "Excel" if suffix in _WORKBOOKS else "text"
            raise SemError(f"The option {name} is not for {kind} files, such as {source}.")
    if file is None:
        return str(source.path)
    if suffix in _WORKBOOKS:
        with reading(file, "Excel"):
            return _sheet(file, source)
    with (
        reading(file, "text", f", or name its encoding, as with {option('encoding', 'cp1252')}"),
        open(
            0 if file == "-" else file, encoding=source.encoding or "utf-8", closefd=file != "-"
        ) as text,
    ):
        return text.read()


def _sheet(file: str, source: Source) -> list[list[Any]]:
    """Take the sheet that is named, or else the only one that holds figures."""
    require("openpyxl", "files", "Reading a workbook")
    book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    if source.sheet is not None and source.sheet not in book:
        raise SemError(f"{source} has no sheet {source.sheet!r}. It has: {listing(book)}.")
    used = [x for x in book if re.search(r"[.,]\d", book[x].to_csv(sep="\t"))] or list(book)[:1]
    if source.sheet is None and len(used) > 1:
        raise SemError(
            f"{source} has several sheets: {listing(used)}. Choose one, as with "
            f"{option('sheet', used[0])}."
        )
    return book[source.sheet or used[0]].to_numpy().tolist()
