"""Reading a published matrix."""

from mlsem.arguments import takes
from mlsem.io.matrices.moments import Moments, read_matrix
from mlsem.io.matrices.source import Source


@takes(Source)
def read_cov(source: Source) -> Moments:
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
