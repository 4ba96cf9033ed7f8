"""Read a file of cases, or a published matrix."""

import pandas as pd

from mlsem.arguments import takes
from mlsem.data.moments import Moments
from mlsem.data.names import spelling
from mlsem.io.files import read_table
from mlsem.io.formats.options import DataFile
from mlsem.io.matrices.moments import read_matrix
from mlsem.io.matrices.source import MatrixFile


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


@takes(MatrixFile)
def read_cov(source: MatrixFile) -> Moments:
    """Read a published matrix for `sample_cov` and `sample_mean`, from a file or from its text.

    It takes a table as a journal prints it, a square, or a triangle as lavaan's `getCov` takes it.
    Correlations that come with standard deviations become covariances. Where the table could be
    read in two ways, a `SemError` names the option that settles it.

    Examples
    --------
    >>> table = read_cov('''
    ...     Variable     M    SD    1     2
    ...     1. stress   3.1   2.0   —
    ...     2. sleep    6.8   1.5  −.40**  —
    ... ''')
    >>> table
            stress  sleep
    stress     4.0  -1.20
    sleep     -1.2   2.25
    >>> table.means.tolist()
    [3.1, 6.8]
    """
    return read_matrix(source)
