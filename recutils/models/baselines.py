"""Models that add one term for the user to one for the item."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.models.base import Amount, Count, Model
from recutils.models.scorer import Scorer


class Additive(Scorer):
    """The term of an id outside the data is `user_cold` or `item_cold`."""

    scores_cold = True

    def __init__(
        self, user_terms: np.ndarray, item_terms: np.ndarray, user_cold: float, item_cold: float
    ) -> None:
        self.user_terms = np.append(user_terms, user_cold)
        self.item_terms = np.append(item_terms, item_cold)

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.user_terms[users] + self.item_terms[items]

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self.user_terms[users, None].astype(np.float32) + self.item_terms[:-1].astype(np.float32)

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self.user_terms[-1] + self.item_terms[:-1]


@dataclass(frozen=True)
class GlobalMean(Model):
    def scorer(self, ratings: Ratings) -> Scorer:
        return Additive(
            np.full(len(ratings.users), ratings.mean), np.zeros(len(ratings.items)), ratings.mean, 0
        )


@dataclass(frozen=True)
class UserMean(Model):
    def scorer(self, ratings: Ratings) -> Scorer:
        return Additive(ratings.user_means, np.zeros(len(ratings.items)), np.nan, 0)


@dataclass(frozen=True)
class ItemMean(Model):
    """MovieAvg in Cremonesi, Koren and Turrin (2010)."""

    def scorer(self, ratings: Ratings) -> Scorer:
        return Additive(np.zeros(len(ratings.users)), ratings.item_means, 0, np.nan)


@dataclass(frozen=True)
class TopPop(Model):
    """Ranks items by their number of ratings."""

    predicts_ratings = False

    def scorer(self, ratings: Ratings) -> Scorer:
        return Additive(np.zeros(len(ratings.users)), ratings.item_counts, 0, 0)


@dataclass(frozen=True)
class Baseline(Model):
    """b_ui = mu + b_u + b_i, by alternating ridge regressions (Koren 2010)."""

    user_shrinkage: Amount = 5
    item_shrinkage: Amount = 3
    epochs: Count = 10

    def scorer(self, ratings: Ratings) -> "Biases":
        rated = ratings.by_user
        pattern = csr_array((np.ones(rated.nnz, np.float32), rated.indices, rated.indptr), rated.shape)
        user_sums = np.nan_to_num(ratings.user_means - ratings.mean) * ratings.user_counts
        item_sums = np.nan_to_num(ratings.item_means - ratings.mean) * ratings.item_counts
        user_weights = np.maximum(ratings.user_counts + self.user_shrinkage, 1)
        item_weights = np.maximum(ratings.item_counts + self.item_shrinkage, 1)
        b_u = np.zeros(len(ratings.users))
        for _ in range(self.epochs):
            b_i = (item_sums - pattern.T @ b_u.astype(np.float32)) / item_weights
            b_u = (user_sums - pattern @ b_i.astype(np.float32)) / user_weights
        return Biases(self, ratings.mean, b_u, b_i)

    def user_term(self, less_items: np.ndarray, mean: float) -> float:
        """mu + b_u for a new person, from their ratings less the items' biases."""
        return mean + float(np.sum(less_items - mean)) / (len(less_items) + self.user_shrinkage)


class Biases(Additive):
    def __init__(self, model: Baseline, mean: float, b_u: np.ndarray, b_i: np.ndarray) -> None:
        super().__init__(mean + b_u, b_i, mean, 0)
        self.model = model

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return (
            self.model.user_term(ratings - self.item_terms[items], self.user_terms[-1]) + self.item_terms[:-1]
        )
