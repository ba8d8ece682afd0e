"""Small operations on sparse matrices of ratings, in which a stored 0 is a rating."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """The same stored cells with other values. The two matrices share their index arrays."""
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def indicator(matrix: csr_array, dtype: DTypeLike = np.float32) -> csr_array:
    """1 in every stored cell: who rated what."""
    return with_values(matrix, np.ones(matrix.nnz, dtype))


def row_of_each_value(matrix: csr_array) -> np.ndarray:
    """The row of each entry of `matrix.data`."""
    return np.arange(matrix.shape[0], dtype=np.int32).repeat(np.diff(matrix.indptr))


def single_row(columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    """A matrix of one row, with these values in these ascending columns."""
    return csr_array((values, columns, np.array([0, len(columns)], np.int32)), (1, width))


def each_row(matrix: csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The columns and the values of each row in turn."""
    for start, stop in pairwise(matrix.indptr):
        yield matrix.indices[start:stop], matrix.data[start:stop]
