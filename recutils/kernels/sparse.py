"""Sparse matrices in the form that kernels take."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class Sparse(NamedTuple):
    """A CSR matrix. Row r holds `value[at]` in column `index[at]`, for `starts[r] <= at < starts[r + 1]`."""

    starts: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    value: np.ndarray


def sparse(matrix: csr_array) -> Sparse:
    """View a matrix as `Sparse`. Unsigned indices spare Numba its check for negative ones."""
    starts = matrix.indptr.astype(np.int32, copy=False).view(np.uint32)
    index = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Sparse(starts, index, matrix.data.astype(np.float32, copy=False))
