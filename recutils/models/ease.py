"""A linear item-to-item model with a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.errors import require_memory
from recutils.models.base import Amount, Model, Positive
from recutils.models.liking import liking, liking_matrix
from recutils.models.scorer import Scorer
from recutils.threads import in_blocks

_BLOCK = 192


@dataclass(frozen=True)
class EASE(Model):
    """Steck (2019)."""

    shrinkage: Positive = 100
    emphasis: Amount = 2
    discount: Amount = 0.1

    predicts_ratings = False

    def scorer(self, ratings: Ratings) -> Scorer:
        users, items = ratings.shape
        side = min(users, items)
        work = f"EASE on {items:,} items and {users:,} users"
        require_memory(4 * side * (items + side * (users < items)), work, "IALS or PureSVD")
        x = liking_matrix(ratings, self.emphasis)
        boost = (np.maximum(ratings.item_counts, 1) ** -float(self.discount)).astype(np.float32)
        form = _ByUsers if users < items else _ByItems
        return form(x, self.shrinkage, boost, ratings.scale, self.emphasis)


class _ByItems(Scorer):
    def __init__(self, x, shrinkage, boost, scale, emphasis):
        self.x, self.scale, self.emphasis = x, scale, emphasis
        self.b = _ridge_inverse(x, shrinkage)
        self.b *= -boost / self.b.diagonal()
        np.fill_diagonal(self.b, 0)

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self.x[users] @ self.b

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return liking(ratings, self.scale, self.emphasis) @ self.b[items]

    def similar(self, item: int) -> np.ndarray:
        return self.b[item]


class _ByUsers(Scorer):
    def __init__(self, x, shrinkage, boost, scale, emphasis):
        self.x, self.scale, self.emphasis = x, scale, emphasis
        k = _ridge_inverse(x.T.tocsr(), shrinkage)
        self.z = np.concatenate(in_blocks(lambda a, b: k[a:b] @ x, len(k), 64))
        self.own = x.multiply(self.z).sum(axis=0)
        self.gain = boost / (1 - self.own)

    def rows(self, users: np.ndarray) -> np.ndarray:
        x = self.x[users]
        return ((x @ self.x.T) @ self.z - x.toarray() * self.own) * self.gain

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        x = np.zeros(self.n_items, np.float32)
        x[items] = liking(ratings, self.scale, self.emphasis)
        return ((self.x @ x) @ self.z - x * self.own) * self.gain

    def similar(self, item: int) -> np.ndarray:
        return self.fold_in(np.array([item]), np.array([self.scale[1]]))


def _ridge_inverse(x: csr_array, ridge: float) -> np.ndarray:
    gram = (x.T @ x).toarray()
    gram[np.diag_indices_from(gram)] += ridge
    return np.linalg.inv(gram)
