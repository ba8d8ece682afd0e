"""Slope One."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.models.base import Model
from recutils.models.overlap import gaps_on_pairs, gaps_on_rows, sparse
from recutils.models.scorer import Scorer
from recutils.models.similarity import grouped_by, profile_row


@dataclass(frozen=True)
class SlopeOne(Model):
    """r_ui = mean_u + the mean of dev(i, j) over u's items j (Lemire and Maclachlan 2005).

    dev(i, j) is the mean of r_vi - r_vj over the users v who rated both.
    """

    def scorer(self, ratings: Ratings) -> Scorer:
        return Gaps(ratings)


class Gaps(Scorer):
    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self.both_ways = sparse(ratings.by_item), sparse(ratings.by_user)

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        gaps = grouped_by(items, users, self.n_items, partial(gaps_on_pairs, *self.both_ways))
        return self.ratings.user_means[users] + np.nan_to_num(gaps)

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self._rows(self.ratings.by_user[users], self.ratings.user_means[users])

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self._rows(profile_row(items, ratings, self.n_items), ratings.mean(keepdims=True))[0]

    def _rows(self, profiles: csr_array, means: np.ndarray) -> np.ndarray:
        gaps = gaps_on_rows(*self.both_ways, sparse(profiles.T.tocsr()), len(means))
        return means[:, None].astype(np.float32) + np.nan_to_num(gaps, copy=False)
