"""Formats whose columns have types: SPSS, Stata and Parquet. Rows are numbered from 1."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from mlsem.data.labels import EXACT
from mlsem.data.ordinal import ValueLabel
from mlsem.errors import SemError, require
from mlsem.io.formats.cells import tidy
from mlsem.io.formats.options import DataFile, columns_named

Labels = Mapping[str, Mapping[Any, str]]


def read_labelled(
    file: DataFile, optional: Iterable[str], kind: str
) -> tuple[pd.DataFrame, Labels]:
    """Read an SPSS or Stata file, in which user-missing values become missing."""
    library = require("pyreadstat", "files", "Reading SPSS and Stata files")
    read = library.read_sav if kind == "SPSS" else library.read_dta
    path = os.fspath(file.path)
    names = read(path, metadataonly=True, encoding=file.encoding)[1].column_names
    chosen = [names[j] for j in file.chosen(names, optional)]
    data, about = read(path, usecols=chosen, encoding=file.encoding)
    for name, stored in about.readstat_variable_types.items():
        if stored == "string":  # these formats have no missing text but the blank
            data[name] = data[name].map(lambda cell: tidy(cell) or None, na_action="ignore")
    return data.set_axis(pd.RangeIndex(1, len(data) + 1)), about.variable_value_labels


def read_parquet(file: DataFile, optional: Iterable[str]) -> pd.DataFrame:
    """Read a Parquet file. An index that has a name becomes a column."""
    parquet = require("pyarrow.parquet", "files", "Reading Parquet")
    names = [x for x in parquet.read_schema(file.path).names if not x.startswith("__index_level_")]
    table = parquet.read_pandas(file.path, [names[j] for j in file.chosen(names, optional)])
    data = table.to_pandas(integer_object_nulls=True)
    for name, column in data.items():  # as floats, long labels beside a gap would merge
        if infer_dtype(column) == "integer" and column.dtype == object:
            data[name] = column if column.dropna().abs().max() >= EXACT else column.astype(float)
    if indexes := [name for name in data.index.names if name is not None and name not in data]:
        data = data.reset_index(indexes)
    data.columns = pd.Index([tidy(str(name)) for name in data.columns])
    return data.set_axis(pd.RangeIndex(1, len(data) + 1))


def with_labels(data: pd.DataFrame, labels: Labels, file: DataFile) -> pd.DataFrame:
    """Turn the columns that were asked for into ordered categories."""
    if isinstance(file.value_labels, bool):
        # A column whose only labels are for missing values is not categorical.
        labelled = [name for name in labels if data[name].isin(list(labels[name])).any()]
        names = labelled if file.value_labels else []
    else:
        names = columns_named(file.value_labels, list(data), f"{file}, for value_labels")
    for name in names:
        if name not in labels:
            raise SemError(f"The column '{name}' of {file} has no value labels.")
        data[name] = _categories(data[name], labels[name])
    return data


def _categories(column: pd.Series, labels: Mapping[Any, str]) -> pd.Categorical:
    """Order by code. A code with no label keeps its number, and so does a label that repeats."""
    seen = sorted(column.dropna().unique())
    between = [x for x in labels if not isinstance(x, str) and seen and seen[0] < x < seen[-1]]
    codes = sorted({*seen, *between})
    plain = [str(code).removesuffix(".0") for code in codes]
    texts = [tidy(labels.get(code, "")) or text for code, text in zip(codes, plain, strict=True)]
    counts = Counter(texts)
    names = [f"{x} ({code})" if counts[x] > 1 else x for x, code in zip(texts, plain, strict=True)]
    categories = pd.Index(list(map(ValueLabel.of, names, codes)), dtype=object)
    return pd.Categorical(column, codes, ordered=True).rename_categories(categories)
