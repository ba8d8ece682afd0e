"""Ways to hold ratings out. Each returns `Split(train, test)`, disjoint and with the same ids."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings, as_ratings
from recutils.errors import DataError, NotApplicable


class Split(NamedTuple):
    train: Ratings
    test: Ratings

    @classmethod
    def of(cls, train: Ratings, test: Ratings) -> "Split":
        """Join a training and a test set that were read separately. Attach attributes afterwards."""
        frame = pd.concat([train.to_frame(), test.to_frame()], join="inner")
        with warnings.catch_warnings(action="ignore"):
            both = Ratings.from_frame(frame, train.declared_scale, train.source)
        _refuse_shared(len(frame) - len(both))
        return hold_out(both, np.arange(len(both)) >= len(train))

    def check(self) -> None:
        """Refuse halves whose codes mean different ids, or that share a rating."""
        train, test = self
        if not (train.users.equals(test.users) and train.items.equals(test.items)):
            raise DataError("The halves of a split must share their ids. Make it with Split.of(train, test).")
        rated = csr_array(
            (np.ones(len(train), bool), train.by_user.indices, train.by_user.indptr), train.shape
        )
        _refuse_shared(int(rated[test.user, test.item].sum()))


def _refuse_shared(pairs: int) -> None:
    if pairs:
        raise DataError(f"{pairs:,} user and item pairs are in both the training and the test set.")


def hold_out(ratings: Ratings, held: np.ndarray) -> Split:
    """Split by a mask of the rows to test on."""
    if held.all() or not held.any():
        raise NotApplicable("There are too few ratings to hold some out and train on the rest.")
    return Split(ratings.subset(~held), ratings.subset(held))


def _test_size(ratings: Ratings, share: float) -> int:
    if not 0 < share < 1:
        raise ValueError(f"The share to hold out must lie between 0 and 1, not {share}.")
    return max(1, round(share * len(ratings)))


def random_split(ratings: Ratings | pd.DataFrame, test: float = 0.1, seed: int = 0) -> Split:
    """Hold out a share of all ratings."""
    ratings = as_ratings(ratings)
    held = np.zeros(len(ratings), bool)
    held[np.random.default_rng(seed).choice(len(ratings), _test_size(ratings, test), replace=False)] = True
    return hold_out(ratings, held)


def shuffled_places(ratings: Ratings, rng: np.random.Generator) -> np.ndarray:
    """Each rating's place, from 0, in a random order of its user's ratings."""
    order = rng.permutation(len(ratings))
    users = pd.Series(ratings.user[order])
    places = np.empty(len(ratings), np.int64)
    places[order] = users.groupby(users, sort=False).cumcount()
    return places


def per_user_split(ratings: Ratings | pd.DataFrame, test: float = 0.1, seed: int = 0) -> Split:
    """Hold out a share of each user's ratings (`test` under 1, rounded) or a number of them (1 or more).

    A user who would have nothing left to train on is not tested.
    """
    if test <= 0 or (test > 1 and test != int(test)):
        raise ValueError(f"test must be a share under 1 or a whole number of ratings, not {test}.")
    ratings = as_ratings(ratings)
    counts = ratings.user_counts
    quota = np.floor(counts * test + 0.5) if test < 1 else np.full(len(counts), test)
    quota[quota >= counts] = 0
    if not quota.any():
        amount = f"{test:.0%}" if test < 1 else f"{test:g}"
        raise NotApplicable(f"No user has enough ratings to hold out {amount} of them.")
    return hold_out(ratings, shuffled_places(ratings, np.random.default_rng(seed)) < quota[ratings.user])


def time_split(ratings: Ratings | pd.DataFrame, test: float = 0.1) -> Split:
    """Hold out the latest share of ratings. Ratings made at the same moment stay on the same side."""
    ratings = as_ratings(ratings)
    if ratings.time is None or pd.isna(ratings.time).any():
        raise NotApplicable("A time-ordered split needs a timestamp on every rating.")
    last_trained = np.sort(ratings.time)[max(0, len(ratings) - _test_size(ratings, test) - 1)]
    return hold_out(ratings, ratings.time > last_trained)


def k_folds(ratings: Ratings | pd.DataFrame, folds: int = 5, seed: int = 0) -> list[Split]:
    """Splits in which every rating is tested exactly once."""
    if folds < 2:
        raise ValueError(f"Cross-validation needs at least 2 folds, not {folds}.")
    ratings = as_ratings(ratings)
    fold = np.random.default_rng(seed).permutation(len(ratings)) % folds
    return [hold_out(ratings, fold == number) for number in range(folds)]


def sample_users(ratings: Ratings, count: int, seed: int = 0) -> Ratings:
    """All the ratings of at most `count` users, drawn at random."""
    present = np.flatnonzero(ratings.user_counts)
    if len(present) <= count:
        return ratings
    chosen = np.zeros(len(ratings.users), bool)
    chosen[np.random.default_rng(seed).choice(present, count, replace=False)] = True
    return ratings.subset(chosen[ratings.user])
