"""Models built on a truncated singular value decomposition."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.models.base import Count, Model
from recutils.models.lanes import LANES, fma, load, padded, splat, store
from recutils.models.lowrank import LowRank
from recutils.models.overlap import Sparse, sparse
from recutils.models.scorer import Scorer
from recutils.models.similarity import Centring
from recutils.threads import in_blocks, kernel

Product = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class PureSVD(Model):
    """score_ui = r_u Q q_i, where Q spans the top of the zero-filled matrix (Cremonesi et al. 2010).

    `factors` is capped at the matrix's rank. The default is 50, or an eighth of a small matrix's side.
    """

    predicts_ratings = False

    factors: Count | None = None

    def scorer(self, ratings: Ratings) -> LowRank:
        rows, columns = ratings.by_user, ratings.by_item
        rank = self.factors or usual_rank(ratings)
        q = right_vectors(lambda x: times(rows, x), lambda x: times(columns, x), ratings.shape, rank)
        return Projection(times(rows, q), q)


def usual_rank(ratings: Ratings) -> int:
    return int(np.clip(min(ratings.shape) // 8, 1, 50))


class Projection(LowRank):
    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self.scores_of(ratings @ self.item_vectors[items])


@dataclass(frozen=True)
class FilledSVD(Model):
    """The SVD of the matrix filled with item means and centred on user means (Sarwar et al. 2000).

    That matrix is sparse plus rank two, and is never formed.
    """

    factors: Count = 14

    def scorer(self, ratings: Ratings) -> Scorer:
        means = np.nan_to_num(ratings.item_means - ratings.mean)
        rows = Centring(means + ratings.mean, np.inf)(ratings.by_user)[0]
        columns = rows.T.tocsr()
        fill = means.astype(np.float32)
        centre = np.nan_to_num(ratings.user_means - ratings.mean).astype(np.float32)

        def forward(x: np.ndarray) -> np.ndarray:
            return times(rows, x) + fill @ x - np.outer(centre, x.sum(axis=0))

        def backward(x: np.ndarray) -> np.ndarray:
            return times(columns, x) + np.outer(fill, x.sum(axis=0)) - centre @ x

        q = right_vectors(forward, backward, ratings.shape, self.factors)
        return FilledProjection(centre + ratings.mean, forward(q), q, fill + ratings.mean)


class FilledProjection(LowRank):
    def __init__(self, user_means: np.ndarray, p: np.ndarray, q: np.ndarray, item_means: np.ndarray) -> None:
        super().__init__(np.column_stack([user_means, p]), np.column_stack([np.ones_like(item_means), q]))
        self.item_means = item_means

    def item_tastes(self) -> np.ndarray:
        return self.item_vectors[:, 1:]

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        filled = self.item_means.copy()
        filled[items] = ratings
        return self.scores_of(np.append(ratings.mean(), (filled - ratings.mean()) @ self.item_tastes()))


def times(matrix: csr_array, dense: np.ndarray) -> np.ndarray:
    """`matrix @ dense` in float32, on every core."""
    width = dense.shape[1]
    rows, factor, product = sparse(matrix), padded(*dense.shape), padded(matrix.shape[0], width)
    factor[:, :width] = dense
    block = max(1, len(product) * 2**22 // max(matrix.nnz * factor.shape[1], 1))
    in_blocks(lambda start, stop: _multiply(rows, factor, product, start, stop), len(product), block)
    return np.ascontiguousarray(product[:, :width])


@kernel
def _multiply(rows: Sparse, dense: np.ndarray, product: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        first, last = np.int64(rows.starts[row]), np.int64(rows.starts[row + 1])
        for lane in range(0, dense.shape[1], LANES):
            even = odd = splat(0)  # two sums, so that an addition need not wait for the one before
            for at in range(np.uintp(first + 1), np.uintp(last), np.uintp(2)):
                before = at - np.uintp(1)
                even = fma(splat(rows.value[before]), load(dense, rows.index[before], lane), even)
                odd = fma(splat(rows.value[at]), load(dense, rows.index[at], lane), odd)
            if (last - first) % 2:
                even = fma(splat(rows.value[last - 1]), load(dense, rows.index[last - 1], lane), even)
            store(product, row, lane, fma(splat(1), even, odd))


def right_vectors(forward: Product, backward: Product, shape: tuple[int, int], rank: int) -> np.ndarray:
    """The top right singular vectors of a matrix A, given as products with A and with its transpose."""
    if shape[1] <= shape[0]:
        return _top_eigenvectors(lambda x: backward(forward(x)), shape[1], rank)
    right = backward(_top_eigenvectors(lambda x: forward(backward(x)), shape[0], rank))
    return right / np.linalg.norm(right, axis=0)


def _top_eigenvectors(gram: Product, size: int, rank: int) -> np.ndarray:
    """Block Lanczos: one pass over the ratings multiplies a whole block of vectors."""
    rng = np.random.default_rng(0)
    most = 12 * rank + 16 * LANES
    if size <= most:
        values, vectors = np.linalg.eigh(gram(np.eye(size, dtype=np.float32)).astype(np.float64))
        return _significant(values[-rank:], vectors[:, -rank:].astype(np.float32))
    basis, reduced = np.empty((most, size), np.float32), np.zeros((most, most))
    block = _orthonormal(rng.random((size, LANES), np.float32) - 0.5)[0]
    end, check = 0, 3 * rank + 4 * LANES
    while True:
        basis[end : end + LANES] = block.T
        recent, end = max(0, end - LANES), end + LANES
        block = gram(block)
        reduced[end - LANES : end, recent:end] = _take_out(basis[recent:end], block).T
        rest, noise = block, np.float32(1e-5 * reduced.max() + 1e-20)
        block, outside = _orthonormal(rest)
        if np.abs(outside.diagonal()).min() < noise:  # a matrix of low rank has run out of directions
            block, outside = _orthonormal(
                rest + (rng.random(rest.shape, np.float32) - 0.5) * noise / size**0.5
            )
        _take_out(basis[:end], block)  # in exact arithmetic there would be nothing left to take
        block = block @ np.linalg.inv(np.linalg.cholesky(block.T @ block)).T
        if end >= check or end + LANES > most:
            values, vectors = (part[..., -rank:] for part in np.linalg.eigh(reduced[:end, :end]))
            residuals = np.linalg.norm(outside @ vectors[-LANES:], axis=0)
            if end + LANES > most or (residuals <= 3e-3 * values + 1e-6 * values[-1]).all():
                return _significant(values, basis[:end].T @ vectors.astype(np.float32))
            check = int(1.25 * end)


def _take_out(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Remove from the block's columns what the basis's rows span, and return its coefficients."""
    parts = in_blocks(lambda start, stop: basis[:, start:stop] @ block[start:stop], len(block), 2**12)
    inside = np.sum(parts, axis=0)

    def remove(start: int, stop: int) -> None:
        block[start:stop] -= basis[:, start:stop].T @ inside

    in_blocks(remove, len(block), 2**12)
    return inside


def _orthonormal(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return scipy.linalg.qr(block, mode="economic", check_finite=False)


def _significant(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The vectors whose eigenvalues are more than rounding, the largest first."""
    return np.ascontiguousarray(vectors[:, values > 1e-6 * max(values[-1], 0)][:, ::-1])
