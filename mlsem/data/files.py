"""Read the user's files."""

import csv
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from mlsem.errors import SemError

_SEPARATORS = ",;\t|"


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    """Turn every way in which reading can fail into one message that names the file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            yield
    except OSError as error:
        raise SemError(f"Cannot read '{path}': {error.strerror or error}.") from None
    except UnicodeError:
        raise SemError(f"'{path}' is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8').") from None
    except pd.errors.ParserWarning:
        raise SemError(
            f"The rows of '{path}' have more fields than its first line has names. The first line "
            "must name every column, with no title above it."
        ) from None
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        raise SemError(
            f"Cannot read '{path}' as a table whose first line names the columns: {error}".strip()
        ) from None


def read_text(path: str | Path) -> str:
    """Read a model's file."""
    with _reading(path):
        return Path(path).read_text(encoding="utf-8-sig")


def read_table(path: str | Path) -> pd.DataFrame:
    """Read delimited text whose first line names the columns."""
    with _reading(path), open(path, encoding="utf-8-sig") as file:
        header = next((line for line in file if line.strip()), "")
        separator = max(
            _SEPARATORS, key=lambda mark: len(next(csv.reader([header], delimiter=mark)))
        )
        options: dict[str, Any] = {"sep": separator if separator in header else r"\s+"}
        options |= {"index_col": False, "skipinitialspace": True}
        file.seek(0)
        # pandas would rename a repeated column, and so hide that the choice is ambiguous.
        names = pd.read_csv(file, header=None, nrows=1, dtype=str, na_filter=False, **options)
        file.seek(0)
        data = pd.read_csv(file, low_memory=False, **options)
    data.columns = pd.Index(names.iloc[0].str.strip().tolist())
    data.index += 1  # so that messages count rows from 1
    return data
