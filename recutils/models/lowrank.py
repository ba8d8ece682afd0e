"""Scores that are products of user and item vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recutils.models.scorer import Scorer
from recutils.threads import fast_kernel, in_blocks


@dataclass(eq=False, repr=False)
class LowRank(Scorer):
    """`user_vectors[u] @ item_vectors[i]`, in float32. Any row past the last id serves code -1."""

    tile_users = 256

    user_vectors: np.ndarray
    item_vectors: np.ndarray

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        def products(start: int, stop: int) -> np.ndarray:
            return _products(self.user_vectors, self.item_vectors, users[start:stop], items[start:stop])

        return np.concatenate(in_blocks(products, len(users), 2**15))

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self.scores_of(self.user_vectors[users])

    def tiles(self, users: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        vectors, width = self.user_vectors[users], 2**18 // len(users)
        for first in range(0, self.n_items, width):
            yield first, vectors @ self._columns[:, first : first + width]

    def scores_of(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self._columns

    def similar(self, item: int) -> np.ndarray:
        """The cosine between the items' taste factors."""
        tastes = self.item_tastes()[: self.n_items]
        lengths = np.linalg.norm(tastes, axis=1)
        return tastes @ tastes[item] / np.where(lengths * lengths[item] > 0, lengths * lengths[item], np.nan)

    def item_tastes(self) -> np.ndarray:
        """The item vectors without any columns that carry biases."""
        return self.item_vectors

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.item_vectors[: self.n_items].T)


@fast_kernel
def _products(left: np.ndarray, right: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    products = np.empty(len(users), np.float32)
    for pair in range(len(users)):
        user, item, total = left[users[pair]], right[items[pair]], np.float32(0)
        for factor in range(len(user)):
            total += user[factor] * item[factor]
        products[pair] = total
    return products
