"""The truncated singular value decomposition, by the block Lanczos method."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from recutils.kernels.lanes import LANES
from recutils.threads import in_blocks

Product = Callable[[np.ndarray], np.ndarray]  # multiplies a fixed matrix by a block of column vectors

_BLOCK = LANES  # a sparse product with this many vectors costs little more than with one
_ROWS_PER_TASK = 2**12


def right_singular_vectors(
    times: Product, transpose_times: Product, shape: tuple[int, int], rank: int
) -> np.ndarray:
    """The top right singular vectors of a matrix A, as columns, the largest first.

    SciPy's `svds` is not used. Its solvers, ARPACK and PROPACK, multiply one vector at a time, and so are
    much slower on a matrix of ratings. Here each pass over the ratings multiplies a whole block of vectors.

    Args:
        times: Gives A @ x.
        transpose_times: Gives A' @ x.
        shape: The shape of A.
        rank: How many vectors to find. Fewer are returned if A has a lower rank.
    """
    n_rows, n_columns = shape
    if n_columns <= n_rows:  # work with the smaller of A'A and AA'
        return _top_eigenvectors(lambda x: transpose_times(times(x)), n_columns, rank)
    left = _top_eigenvectors(lambda x: times(transpose_times(x)), n_rows, rank)
    right = transpose_times(left)
    return right / np.linalg.norm(right, axis=0)


def _top_eigenvectors(gram_times: Product, size: int, rank: int) -> np.ndarray:
    """The top eigenvectors of a Gram matrix G, by block Lanczos with full reorthogonalisation.

    An orthonormal basis grows by one block for each product with G. The eigenvectors of G projected on
    that basis (the Ritz vectors) approach those of G itself.
    """
    max_basis = 12 * rank + 16 * _BLOCK
    if size <= max_basis:  # small enough to form and solve directly
        gram = gram_times(np.eye(size, dtype=np.float32))
        values, vectors = _top_eigenpairs(gram.astype(np.float64), rank)
        return _significant(values, vectors.astype(np.float32))

    rng = np.random.default_rng(0)
    basis = np.empty((max_basis, size), np.float32)  # one vector a row
    projected = np.zeros((max_basis, max_basis))  # the lower triangle of basis G basis'
    block, _ = _qr(rng.random((size, _BLOCK), np.float32) - 0.5)
    n_basis = 0
    next_check = 3 * rank + 4 * _BLOCK
    while True:
        newest = slice(n_basis, n_basis + _BLOCK)
        last_two = slice(max(0, n_basis - _BLOCK), newest.stop)
        basis[newest] = block.T
        n_basis += _BLOCK

        remainder = gram_times(block)
        projected[newest, last_two] = _project_out(basis[last_two], remainder).T
        block, coupling = _qr(remainder)
        rounding = np.float32(1e-5 * projected.max() + 1e-20)
        if np.abs(coupling.diagonal()).min() < rounding:  # G has a low rank, and has run out of directions
            jitter = (rng.random(remainder.shape, np.float32) - 0.5) * rounding / size**0.5
            block, coupling = _qr(remainder + jitter)

        # Reorthogonalise. In exact arithmetic these two steps would change nothing.
        _project_out(basis[:n_basis], block)
        block = block @ np.linalg.inv(np.linalg.cholesky(block.T @ block)).T

        basis_is_full = n_basis + _BLOCK > max_basis
        if n_basis >= next_check or basis_is_full:
            values, vectors = _top_eigenpairs(projected[:n_basis, :n_basis], rank)
            residuals = np.linalg.norm(coupling @ vectors[-_BLOCK:], axis=0)
            converged = (residuals <= 3e-3 * values + 1e-6 * values[-1]).all()
            if converged or basis_is_full:
                return _significant(values, basis[:n_basis].T @ vectors.astype(np.float32))
            next_check = int(1.25 * n_basis)


def _top_eigenpairs(symmetric: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues in ascending order, and their vectors. Only the lower triangle is read."""
    values, vectors = np.linalg.eigh(symmetric)
    return values[-rank:], vectors[:, -rank:]


def _project_out(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Remove from the block's columns what the basis's rows span, and return its coefficients."""

    def partial_coefficients(start: int, stop: int) -> np.ndarray:
        return basis[:, start:stop] @ block[start:stop]

    coefficients = np.sum(in_blocks(partial_coefficients, len(block), _ROWS_PER_TASK), axis=0)

    def remove(start: int, stop: int) -> None:
        block[start:stop] -= basis[:, start:stop].T @ coefficients

    in_blocks(remove, len(block), _ROWS_PER_TASK)
    return coefficients


def _qr(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return scipy.linalg.qr(block, mode="economic", check_finite=False)


def _significant(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Of eigenvectors in ascending order, those whose values are more than rounding, the largest first."""
    kept = vectors[:, values > 1e-6 * max(values[-1], 0)]
    return np.ascontiguousarray(np.fliplr(kept))
