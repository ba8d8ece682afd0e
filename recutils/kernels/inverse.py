"""The inverse of a Gram matrix with a ridge, by blocked Gauss-Jordan elimination."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from recutils.threads import in_blocks, kernel

_BLOCK = 192  # the side of a pivot block


def ridge_inverse(x: csr_array, ridge: float) -> np.ndarray:
    """(X'X + ridge I)^-1 in float32, on every core, and in the memory of the result alone.

    LAPACK's inverse (potrf, then potri) is not used. On several threads its bits depend on their number,
    and no result of this package may. On one thread it is slower than this. Here the work is cut into
    blocks of a fixed size, so any number of threads does the same arithmetic.

    Raises:
        numpy.linalg.LinAlgError: After rounding, the matrix is not positive definite.
    """
    size = x.shape[1]
    matrix = _lower_gram(x)
    matrix[np.diag_indices(size)] += ridge
    for first in range(0, size, _BLOCK):
        _pivot(matrix, first, min(first + _BLOCK, size))

    def negate_and_mirror(start: int, stop: int) -> None:
        matrix[start:stop, :start] *= -1
        matrix[:start, start:stop] = matrix[start:stop, :start].T
        matrix[start:stop, start:stop] *= -1

    in_blocks(negate_and_mirror, size, _BLOCK)
    return matrix


def _pivot(matrix: np.ndarray, first: int, last: int) -> None:
    """Pivot on the diagonal block from `first` to `last` of a symmetric matrix, in its lower triangle.

    With D the block and C the rest of its columns, D becomes -D^-1, C becomes C D^-1, and all else loses
    C D^-1 C'. Once every block has been the pivot, the matrix is minus its inverse.
    """
    size = len(matrix)
    pivot = slice(first, last)
    cholesky, failed = lapack.spotrf(matrix[pivot, pivot], lower=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    root, _ = lapack.strtri(cholesky, lower=True)  # D^-1 = root' root
    panel = np.empty((size, last - first), np.float32)  # C root', so that C D^-1 C' = panel panel'

    def update_pivot_columns(start: int, stop: int) -> None:
        # What lies above the diagonal is stored as its mirror image.
        part = matrix[pivot, start:stop].T if start < first else matrix[start:stop, pivot]
        np.matmul(part, root.T, out=panel[start:stop])
        if start == first:
            part[:] = -root.T @ root
        else:
            part[:] = panel[start:stop] @ root

    in_blocks(update_pivot_columns, size, _BLOCK)

    # The longest rows go first, so that the threads finish together.
    other_starts = [start for start in reversed(range(0, size, _BLOCK)) if start != first]

    def update_rest(task: int, _: int) -> None:
        rows = slice(other_starts[task], other_starts[task] + _BLOCK)
        left_of_pivot = slice(0, min(first, rows.stop))
        right_of_pivot = slice(last, rows.stop)
        for columns in left_of_pivot, right_of_pivot:
            matrix[rows, columns] -= panel[rows] @ panel[columns].T

    in_blocks(update_rest, len(other_starts), 1)


def _lower_gram(x: csr_array) -> np.ndarray:
    """The lower triangle of X'X. The rows of X must be sorted."""
    size = x.shape[1]
    by_column = x.T.tocsr()
    gram = np.zeros((size, size), np.float32)

    def fill(start: int, stop: int) -> None:
        _fill_lower_gram(
            gram,
            start,
            stop,
            by_column.indptr,
            by_column.indices,
            by_column.data,
            x.indptr,
            x.indices,
            x.data,
        )

    in_blocks(fill, size, 64)
    return gram


@kernel
def _fill_lower_gram(
    gram: np.ndarray,
    start: int,
    stop: int,
    column_starts: np.ndarray,
    rows: np.ndarray,
    column_values: np.ndarray,
    row_starts: np.ndarray,
    columns: np.ndarray,
    row_values: np.ndarray,
) -> None:
    """Rows `start` to `stop` of X'X, up to the diagonal, from X by columns and by rows."""
    for i in range(start, stop):
        gram_row = gram[i]
        for cell in range(column_starts[i], column_starts[i + 1]):
            value = column_values[cell]
            at = np.uintp(row_starts[rows[cell]])
            while columns[at] < i:  # this ends, because the row is sorted and holds column i
                gram_row[np.uintp(columns[at])] += value * row_values[at]
                at += np.uintp(1)
            gram_row[i] += value * value
