"""A linear item-to-item model with a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.errors import NotApplicable, require_memory
from recutils.models.base import Amount, Model, Positive
from recutils.models.liking import liking, liking_matrix
from recutils.models.scorer import Scorer
from recutils.threads import in_blocks, kernel

_BLOCK = 192
_SINGULAR = "EASE needs a larger shrinkage on this data: rounding swamps one this small."


@dataclass(frozen=True)
class EASE(Model):
    """Each item's column regressed on all the others, in closed form (Steck 2019).

        P = (X'X + shrinkage I)^-1,    B = I - P / diag(P),    score = x_u B

    X holds how much each rating shows liking: `(r / 5) ** emphasis` on five stars, and 0 where unrated.
    `balance` divides its rows and columns by that power of their lengths while B is learned, so that
    prolific users and popular items count for less. `discount` then divides each item's score by that
    power of its popularity. `shrinkage=None` follows the size of the data.

    `EASE(shrinkage=500, emphasis=0, balance=0, discount=0)` is Steck's model of binary data.
    """

    shrinkage: Positive | None = None
    emphasis: Amount = 2
    balance: Amount = 0.35
    discount: Amount = 0.4

    predicts_ratings = False

    def scorer(self, ratings: Ratings) -> Scorer:
        users, items = ratings.shape
        cells = users * (users + items) if users < items else items**2
        require_memory(4 * cells, f"EASE on {items:,} items and {users:,} users", "IALS or PureSVD")
        return _ByUsers(self, ratings) if users < items else _ByItems(self, ratings)


class _Linear(Scorer):
    """What both forms share. `balanced` is X with its rows and columns scaled."""

    def __init__(self, model: EASE, ratings: Ratings) -> None:
        self.emphasis, self.scale = model.emphasis, ratings.scale
        self.x = x = liking_matrix(ratings, model.emphasis)
        squares = csr_array((x.data**2, x.indices, x.indptr), x.shape)
        self.user_scales = _evening(squares.sum(axis=1), model.balance)
        self.item_scales = _evening(squares.sum(axis=0), model.balance)
        scales = self.user_scales.repeat(ratings.user_counts) * self.item_scales.take(x.indices)
        self.balanced = csr_array((x.data * scales, x.indices, x.indptr), x.shape)
        counts = ratings.item_counts
        typical = counts @ counts / len(ratings)  # the popularity of the item of an average rating
        self.shrinkage = model.shrinkage or float(squares.data.mean() * 32 * typical**0.5)
        # Items far rarer than is typical share one discount: their scores are too noisy to lift further.
        self.discounts = ((1 + 4 * counts / typical) ** -float(model.discount)).astype(np.float32)

    def similar(self, item: int) -> np.ndarray:
        """The item's row of B: the scores of someone who loved it and rated nothing else."""
        return self.fold_in(np.array([item]), np.array([self.scale[1]]))


class _ByItems(_Linear):
    def __init__(self, model: EASE, ratings: Ratings) -> None:
        super().__init__(model, ratings)
        self.b = b = _ridge_inverse(self.balanced, self.shrinkage)
        columns = -self.discounts / (self.item_scales * b.diagonal())

        def rescale(start: int, stop: int) -> None:
            b[start:stop] *= columns
            b[start:stop] *= self.item_scales[start:stop, None]

        in_blocks(rescale, len(b), _BLOCK)
        np.fill_diagonal(b, 0)
        del self.balanced

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self.x[users] @ self.b

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return liking(ratings, self.scale, self.emphasis) @ self.b[items]


class _ByUsers(_Linear):
    """The same model from a smaller inverse: shrinkage P = I - X'Z with Z = (XX' + shrinkage I)^-1 X."""

    def __init__(self, model: EASE, ratings: Ratings) -> None:
        super().__init__(model, ratings)
        by_item = self.balanced.T.tocsr()
        inverse = _ridge_inverse(by_item, self.shrinkage)
        self.z = np.empty(ratings.shape, np.float32)

        def fill(start: int, stop: int) -> np.ndarray:
            self.z[start:stop] = (by_item @ inverse[:, start:stop]).T
            part = self.balanced[start:stop].tocoo()
            return np.bincount(part.col, part.data * self.z[start + part.row, part.col], len(self.discounts))

        self.leverage = sum(in_blocks(fill, len(inverse), 128))  # the diagonal of X'Z
        if np.max(self.leverage) > 1 - 1e-4:
            raise NotApplicable(_SINGULAR)
        self.columns = (self.discounts / (self.item_scales * (1 - self.leverage))).astype(np.float32)

    def rows(self, users: np.ndarray) -> np.ndarray:
        scores = self.z[users]  # X P is Z, so a training user needs no product
        scores *= self.columns
        scores *= -self.shrinkage / self.user_scales[users, None]
        seen = self.x[users].tocoo()
        scores[seen.row, seen.col] += seen.data * self.discounts[seen.col]
        return scores

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        x = np.zeros(self.n_items, np.float32)
        x[items] = liking(ratings, self.scale, self.emphasis) * self.item_scales[items]
        return ((self.balanced @ x) @ self.z - x * self.leverage) * self.columns


def _evening(squares: np.ndarray, power: float) -> np.ndarray:
    """Scales that bring rows of these squared lengths closer in length, and keep their sum of squares."""
    squares = squares.astype(float)
    weights = (squares + 1) ** -float(power)
    return np.sqrt(weights * squares.sum() / (weights @ squares), dtype=np.float32)


def _ridge_inverse(x: csr_array, ridge: float) -> np.ndarray:
    """(X'X + ridge I)^-1, in place by Gauss-Jordan sweeps over the lower triangle.

    LAPACK's inverse would hold the GIL, and its threads would make the result depend on their number.
    """
    size, columns = x.shape[1], x.T.tocsr()
    a = np.zeros((size, size), np.float32)
    arrays = columns.indptr, columns.indices, columns.data, x.indptr, x.indices, x.data
    in_blocks(lambda start, stop: _lower_gram(a, start, stop, *arrays), size, 64)
    a[np.diag_indices(size)] += ridge
    for start in range(0, size, _BLOCK):
        _sweep(a, start, min(start + _BLOCK, size))

    def mirror(start: int, stop: int) -> None:
        a[start:stop, :start] *= -1
        a[:start, start:stop] = a[start:stop, :start].T
        a[start:stop, start:stop] *= -1

    in_blocks(mirror, size, _BLOCK)
    return a


def _sweep(a: np.ndarray, first: int, last: int) -> None:
    """Pivot on one diagonal block. Once every block has had its turn, `a` is minus its inverse."""
    block = slice(first, last)
    factor, failed = lapack.spotrf(a[block, block], lower=True)
    if failed:
        raise NotApplicable(_SINGULAR)
    root = lapack.strtri(factor, lower=True)[0]
    panel = np.empty((len(a), last - first), np.float32)

    def fill(start: int, stop: int) -> None:
        column = a[block, start:stop].T if start < first else a[start:stop, block]
        np.matmul(column, root.T, out=panel[start:stop])
        column[:] = -root.T @ root if start == first else panel[start:stop] @ root

    def update(step: int, _: int) -> None:
        start = starts[step]
        rows = slice(start, start + _BLOCK)
        for columns in slice(0, min(first, rows.stop)), slice(last, rows.stop):
            a[rows, columns] -= panel[rows] @ panel[columns].T

    in_blocks(fill, len(a), _BLOCK)
    starts = [start for start in range(0, len(a), _BLOCK) if start != first][::-1]  # the longest rows first
    in_blocks(update, len(starts), 1)


@kernel
def _lower_gram(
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
        line = gram[i]
        for cell in range(column_starts[i], column_starts[i + 1]):
            at, value = np.uintp(row_starts[rows[cell]]), column_values[cell]
            while columns[at] < i:  # rows are sorted, and this one holds i
                line[np.uintp(columns[at])] += value * row_values[at]
                at += np.uintp(1)
            line[i] += value * value
