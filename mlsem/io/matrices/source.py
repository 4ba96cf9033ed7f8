"""What `read_cov` is given: its options, and the text behind a path."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlsem.arguments import choice, flag, real_number, several
from mlsem.errors import SemError, kind_of, require
from mlsem.io.inputs import ENCODING_ADVICE, FileOptions, reading

DIAGONALS = ("variances", "alphas", "sds")
NO_DIAGONAL = "diagonal=False (--diagonal none)"


@dataclass
class MatrixFile(FileOptions):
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
        if isinstance(self.path, list | tuple | np.ndarray | pd.Series):
            numbers = (real_number("Each element of the triangle", x) for x in several(self.path))
            self.path, self.decimal = " ".join(map(repr, numbers)) + "\n", "."
        elif not isinstance(self.path, str | os.PathLike):
            raise SemError(
                "path must be a file's name, a table's text or a list of numbers, not "
                f"{kind_of(self.path)}."
            )
        if self.lower is not None:
            self.lower = flag("lower", self.lower)
        if isinstance(self.diagonal, str):
            self.diagonal = choice("diagonal", self.diagonal, DIAGONALS)
        elif self.diagonal is not None:
            self.diagonal = "variances" if flag("diagonal", self.diagonal) else False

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


def contents(source: MatrixFile) -> str | list[list[Any]]:
    """Return the table's text, or a sheet's cells with their own types."""
    file, kind = source.file, source.format_of(source.file or "")
    if file is None:
        return str(source.path)
    if kind not in ("text", "Excel"):
        raise SemError(f"A matrix is read from text or .xlsx, not from {source}. Paste it as text.")
    with reading(file, kind, ENCODING_ADVICE):
        if kind == "text":
            with source.open(file) as text:
                return text.read()
        require("openpyxl", "files", "Reading a workbook")
        book = pd.read_excel(
            file, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    with_decimals = [name for name in book if re.search(r"[.,]\d", book[name].to_csv(sep="\t"))]
    return book[source.sheet_among([*book], with_decimals)].to_numpy().tolist()
