"""Array types, and linear algebra over any number of leading batch axes.

A matrix that cannot be factorised gives NaN for its own member of the batch, where NumPy would
raise for the whole batch. LAPACK's own wrappers also cost a third of NumPy's on small matrices.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Members = Indices | None  # some members of a batch, or all

_CHUNK = 1 << 20


def select(array: Array, members: Members, core: int) -> Array:
    """Take members of a batch. An array with only its `core` axes serves every member."""
    return array if members is None or array.ndim == core else array[members]


def transposed(matrices: Array) -> Array:
    """Swap the last two axes."""
    return matrices.swapaxes(-1, -2)


def diagonal(matrices: Array) -> Array:
    """Return the diagonal of each matrix, as a read-only view."""
    return matrices.diagonal(0, -2, -1)


def outer(vectors: Array) -> Array:
    """Return `v v'` for each vector."""
    return vectors[..., :, None] * vectors[..., None, :]


def correlation(cov: Array) -> Array:
    """Scale covariances to a unit diagonal."""
    return cov / outer(np.sqrt(diagonal(cov)))


def submatrix(matrices: Array, indices: Indices) -> Array:
    """Select the same rows and columns."""
    return matrices.take(indices, -2).take(indices, -1)


def augmented(cov: Array) -> Array:
    """Return the second moments of `(1, x)` for centred `x`: the constant comes first."""
    size = cov.shape[-1] + 1
    moments = np.zeros((*cov.shape[:-2], size, size))
    moments[..., 0, 0] = 1
    moments[..., 1:, 1:] = cov
    return moments


def chunks(count: int, width: int) -> Iterator[slice]:
    """Split `count` rows into runs, so that a run of rows this wide stays a few megabytes."""
    step = max(32, _CHUNK // max(width, 1))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _flat(matrices: Array) -> Array:
    return matrices.reshape(-1, *matrices.shape[-2:])


def inverse_and_logdet(matrices: Array) -> tuple[Array, Array]:
    """Invert symmetric matrices; both results are NaN where one is not positive definite."""
    if not matrices.size:
        return matrices, np.zeros(matrices.shape[:-2])
    roots = np.empty(matrices.shape)
    for root, matrix in zip(_flat(roots), _flat(matrices), strict=True):
        factor, failed = lapack.dpotrf(matrix.T, 1)
        root[...] = np.nan if failed else lapack.dtrtri(factor, 1, 0, 1)[0]
    return transposed(roots) @ roots, -2 * np.log(diagonal(roots)).sum(-1)


def inverse(matrices: Array) -> Array:
    """Invert square matrices; NaN where one is singular. Lower triangular ones are not pivoted."""
    result = np.empty(matrices.shape)
    for out, matrix in zip(_flat(result), _flat(matrices), strict=True):
        factors, pivots, failed = lapack.dgetrf(matrix.T)
        out[...] = np.nan if failed else lapack.dgetri(factors, pivots, 16 * len(matrix), 1)[0].T
    return result


def solve_definite(matrices: Array, vectors: Array) -> Array:
    """Solve `M x = v` for symmetric `M`; NaN where it is not positive definite."""
    result = np.empty(vectors.shape)
    if result.size:
        rows = (-1, vectors.shape[-1])
        members = zip(result.reshape(rows), _flat(matrices), vectors.reshape(rows), strict=True)
        for out, matrix, vector in members:
            _, solution, failed = lapack.dposv(matrix.T, vector, 1)
            out[...] = np.nan if failed else solution
    return result


@cache
def _blas() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def quiet_numerics() -> Iterator[None]:
    """Run on one BLAS thread, with NaN and infinity passing silently as values.

    NumPy and SciPy each bring a BLAS, and their idle threads spin against each other. Only the
    outermost use changes the limit, so nested and concurrent calls restore it correctly.
    """
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
