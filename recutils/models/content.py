"""Content-based recommendation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from recutils.data.attributes import item_attributes, tags
from recutils.data.ratings import Ratings
from recutils.errors import NotApplicable
from recutils.models.base import Model
from recutils.models.scorer import Scorer
from recutils.models.similarity import profile_row, with_values


@dataclass(frozen=True)
class ContentBased(Model):
    """The cosine of an item's TF-IDF vector of tags and the user's profile (Pazzani and Billsus 2007).

    The profile sums the user's items, each weighted by its rating's distance above the scale's middle
    (or the median rating, if that is lower).
    """

    predicts_ratings = False

    def scorer(self, ratings: Ratings) -> Scorer:
        return Profiles(ratings)


class TagScorer(Scorer):
    """Scores items by their tags, from nothing but a person's own ratings."""

    scores_cold = True

    def __init__(self, ratings: Ratings) -> None:
        self.by_user = ratings.by_user
        self.tags, self.names = tags(item_attributes(ratings))
        if len(self.names) == 0:
            raise NotApplicable("No two items share an attribute other than a title.")

    def _rows(self, rated: csr_array) -> np.ndarray:
        raise NotImplementedError

    def rows(self, users: np.ndarray) -> np.ndarray:
        return np.where(users[:, None] < 0, np.nan, self._rows(self.by_user[users]))

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.where(items < 0, np.nan, super().pairs(users, items))

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self._rows(profile_row(items, ratings, self.n_items))[0]


class Profiles(TagScorer):
    def __init__(self, ratings: Ratings) -> None:
        super().__init__(ratings)
        weighted = self.tags @ diags_array(np.log((1 + len(ratings.items)) / self.tags.sum(axis=0)))
        self.vectors = (_inverse_lengths(weighted) @ weighted).astype(np.float32)
        middle = min(sum(ratings.scale) / 2, float(np.median(ratings.value)))  # an outlier may end the scale
        self.neutral = middle - 1e-4 * (abs(middle) or 1)  # so that ratings all alike still make a profile

    def _profiles(self, rated: csr_array) -> csr_array:
        profiles = with_values(rated, rated.data - np.float32(self.neutral)) @ self.vectors
        return _inverse_lengths(profiles) @ profiles

    def _rows(self, rated: csr_array) -> np.ndarray:
        profiles = self._profiles(rated).toarray()
        rows = (self.vectors @ profiles.T).T
        rows[~profiles.any(axis=1)] = np.nan
        return rows

    def similar(self, item: int) -> np.ndarray:
        return self.vectors @ self.vectors[[item]].toarray()[0]

    def explain(self, items: np.ndarray, ratings: np.ndarray, item: int, user: int) -> pd.DataFrame:
        shares = (
            self._profiles(profile_row(items, ratings, self.n_items)).multiply(self.vectors[[item]]).tocsr()
        )
        reasons = [f"{column}: {label}" for column, label in self.names[shares.indices]]
        return pd.DataFrame({"reason": reasons, "weight": shares.data})


def _inverse_lengths(rows: csr_array) -> csr_array:
    return diags_array(1 / np.sqrt(rows.multiply(rows).sum(axis=1)).clip(1e-12), format="csr")
