"""From the user's file to the paper: reading data, and tables of tests."""

from collections.abc import Mapping

import pandas as pd

from mlsem.arguments import takes
from mlsem.data.names import spelling
from mlsem.fit.comparison import lrt
from mlsem.fit.result import Fit
from mlsem.io.files import read_table
from mlsem.io.formats.options import DataFile
from mlsem.report.comparison import TestTable
from mlsem.report.tables.apa import tests_table
from mlsem.report.tables.table import Table


@takes(DataFile)
def read_data(file: DataFile) -> pd.DataFrame:
    """Read delimited text, or an .xlsx, SPSS (.sav), Stata (.dta) or Parquet file.

    The separator, the decimal mark and the line of names are found. Where the file could be read
    in two ways, a `SemError` names the option that settles it. If that concerns one column alone,
    the error waits until a model uses the column.
    """
    data = read_table(file).reset_index(drop=True)
    if file.columns is None:
        return data
    found = [spelling(name, data.columns) for name in file.columns]
    return data[found].set_axis(file.columns, axis=1)


def lrt_table(
    *fits: Fit | Mapping[str, Fit] | TestTable, check_nesting: bool = True, **named: Fit
) -> Table:
    """Tabulate likelihood-ratio tests in APA style, with a column for each model.

    It takes the arguments of `lrt`; or a result of `lrt`, or the `table` of `invariance`.
    """
    if len(fits) == 1 and not named and isinstance(fits[0], TestTable):
        return tests_table(fits[0])
    return tests_table(lrt(*fits, check_nesting=check_nesting, **named))
