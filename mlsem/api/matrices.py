"""Reading a published matrix."""

import pandas as pd

from mlsem.arguments import takes
from mlsem.data.matrices.matrix import read_matrix
from mlsem.data.reading.options import File


@takes(File)
def read_cov(file: File) -> pd.DataFrame:
    """Read a covariance matrix for `sample_cov`: a square, or a lower triangle with its diagonal.

    The variables' names may stand above it, beside it or both, or be given by `names`.
    """
    return read_matrix(file)
