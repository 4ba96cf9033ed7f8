"""Read a file of cases, in the format that its extension names."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from mlsem.arguments import several
from mlsem.data.names import spelling
from mlsem.errors import listing, warn
from mlsem.io.formats import typed
from mlsem.io.formats.cells import typed_columns
from mlsem.io.formats.options import DataFile
from mlsem.io.formats.sheets import read_sheet
from mlsem.io.formats.summaries import summary_rows
from mlsem.io.formats.text import read_delimited
from mlsem.io.inputs import ENCODING_ADVICE, option, reading


def read_table(
    file: DataFile, optional: Iterable[str] = (), labels: Sequence[str] = ()
) -> pd.DataFrame:
    """Read `file.columns`, and the `optional` ones that exist; others may come along.

    The index holds the numbers by which the user finds the rows: lines, or cases from 1.
    The columns `labels` keep their spelling wherever numbers would merge two of their values.
    """
    with reading(file.path, kind := file.format_of(file.path), ENCODING_ADVICE):
        if kind == "text":
            return _cases(*read_delimited(file, optional, labels), file)
        if kind == "Excel":
            return _cases(read_sheet(file, optional), None, None, file)
        if kind == "Parquet":
            return _without_codes(typed.read_parquet(file, optional), file)
        data, value_labels = typed.read_labelled(file, optional, kind)
        return typed.with_labels(_without_codes(data, file), value_labels, file)


def _cases(
    cells: pd.DataFrame, separator: str | None, usual: str | None, file: DataFile
) -> pd.DataFrame:
    """Give the cells of text or a sheet their types, and leave out closing summaries."""
    data = typed_columns(cells, separator, usual, file.decimal)
    blanked = _without_codes(data, file)
    # A summary may have been computed with the missing-value codes, or without them.
    if lines := summary_rows(data) or (summary_rows(blanked) if file.na else []):
        warn(
            f"Line {listing(lines)} of {file} holds statistics of the rows above, such as their "
            f"means or sums, and is left out. Confirm that with {option('drop_lines', lines)}, or "
            "move a true case further up."
        )
        return _cases(cells.drop(lines), separator, usual, file)
    if file.na:  # a code such as "refused" may have been all that kept a column text
        blanked = typed_columns(blanked, None, None, ".")
    return blanked.loc[:, [bool(name) or column.notna().any() for name, column in blanked.items()]]


def _without_codes(data: pd.DataFrame, file: DataFile) -> pd.DataFrame:
    """Blank the missing-value codes. A number matches however it is spelled: -99 or -99.00."""
    data, names = data.copy(deep=False), list(data)
    given = file.na if isinstance(file.na, Mapping) else dict.fromkeys(names, file.na)
    by_column = {spelling(name, names): several(codes) for name, codes in given.items()}
    for j, (name, column) in enumerate(data.items()):
        if texts := [str(code).strip() for code in by_column.get(name, ())]:
            codes = pd.to_numeric(pd.Series(texts), errors="coerce").dropna()
            numbers = pd.to_numeric(column, errors="coerce")
            found = numbers.isin([*codes, *codes.clip(-1e38, 1e38).astype("float32")])
            data.isetitem(j, column.mask(found | column.isin(texts)))
    return data
