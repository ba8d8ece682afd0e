"""Personality diagnosis."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from recutils.data.ratings import Ratings
from recutils.models.base import Model, Positive
from recutils.models.overlap import Sparse, sparse
from recutils.models.scorer import Scorer
from recutils.models.similarity import grouped_by, profile_row, with_values
from recutils.threads import kernel

MOST_LEVELS = 21


@dataclass(frozen=True)
class PersonalityDiagnosis(Model):
    """The most probable rating, if the user is one of the others plus noise (Pennock et al. 2000).

    P(x | y) is proportional to exp(-(x - y)^2 / 2 sigma^2), and uniform where the other has no rating.
    `sigma` defaults to half the scale, 2 on 1 to 5. Over 21 distinct ratings are rounded to 21 levels.
    """

    sigma: Positive | None = None

    def scorer(self, ratings: Ratings) -> Scorer:
        return Diagnosis(ratings, self.sigma or 2 * ratings.star)


class Diagnosis(Scorer):
    def __init__(self, ratings: Ratings, sigma: float) -> None:
        self.levels = np.unique(ratings.value)
        if len(self.levels) > MOST_LEVELS:
            self.levels = np.linspace(*ratings.scale, MOST_LEVELS)
        distances = np.subtract.outer(self.levels, self.levels)
        log_chance = log_softmax(-(distances**2) / (2 * sigma**2), axis=0)  # of x (row) given y (column)
        self.by_user = self._as_levels(ratings.by_user)
        self.known = (
            self._as_levels(ratings.by_item),
            log_chance + np.log(len(self.levels)),
            len(ratings.users),
        )

    def _as_levels(self, rows: csr_array) -> Sparse:
        nearest = np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, rows.data)
        return sparse(with_values(rows, nearest))

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        diagnose = partial(_diagnose, *self.known, self.by_user, True)
        return np.append(self.levels, np.nan)[grouped_by(users, items, self.known[2], diagnose)]

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        profile = self._as_levels(profile_row(items, ratings, self.n_items))
        every = np.arange(self.n_items, dtype=np.int32)
        return np.append(self.levels, np.nan)[_diagnose(*self.known, profile, False, 0 * every, every)]


@kernel
def _diagnose(
    by_item: Sparse,
    evidence: np.ndarray,
    n_users: int,
    profiles: Sparse,
    known: bool,
    users: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    """The most probable level (or -1) for pairs sorted by user. `evidence` is log P(x | y) over uniform."""
    chance, best = np.exp(evidence), np.full(len(users), -1)
    weight, mass = np.empty(n_users), np.empty(len(evidence))
    likelihood, ready, top = np.empty(n_users), np.full(n_users, -1), 0.0
    for pair in range(len(users)):
        user, item = users[pair], items[pair]
        if pair == 0 or user != users[pair - 1]:
            weight[:] = 0
            for at in range(profiles.starts[user], profiles.starts[user + 1]):
                rated, given = profiles.index[at], evidence[np.uint32(profiles.value[at])]
                for there in range(by_item.starts[rated], by_item.starts[rated + 1]):
                    weight[by_item.index[there]] += given[np.uint32(by_item.value[there])]
            if known:
                weight[user] = -np.inf
            top = 0.0
            for other in range(n_users):
                top = max(top, weight[other])
        mass[:] = 0
        for at in range(by_item.starts[item], by_item.starts[item + 1]):
            rater = by_item.index[at]
            if ready[rater] != user:  # the floor keeps a distant rater's weight from vanishing
                likelihood[rater] = 0 if known and rater == user else np.exp(max(weight[rater] - top, -700))
                ready[rater] = user
            mass[np.uint32(by_item.value[at])] += likelihood[rater]
        highest = 0.0
        for x in range(len(mass)):
            total = 0.0
            for y in range(len(mass)):
                total += chance[x, y] * mass[y]
            if total > highest * (1 + 1e-9):  # a tie goes to the lower level, whatever the rounding
                highest, best[pair] = total, x
    return best
