"""Ways to hold ratings out. Each returns `Split(train, test)`, disjoint and with the same ids."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from recutils.data.matrices import indicator
from recutils.data.ratings import Ratings, as_ratings
from recutils.errors import DataError, NotApplicable


class Split(NamedTuple):
    """A training set and a test set that have the same ids and no rating in common.

    It unpacks as a pair: `train, test = split`.

    Attributes:
        train: The ratings to learn from.
        test: The held-out ratings.
    """

    train: Ratings
    test: Ratings

    @classmethod
    def of(cls, train: Ratings, test: Ratings) -> "Split":
        """Make a split from a training set and a test set that were read separately.

        Attributes of users and items are not carried over, so attach them afterwards.

        Args:
            train: The training set. Its declared scale and its source are used for both halves.
            test: The test set.

        Returns:
            The two sets, recoded so that a code means the same id in both.

        Raises:
            DataError: A user and item pair is in both sets.
        """
        frame = pd.concat([train.to_frame(), test.to_frame()], join="inner")
        with warnings.catch_warnings(action="ignore"):
            both = Ratings.from_frame(frame, train.declared_scale, train.source)
        _refuse_shared(len(frame) - len(both))
        return hold_out(both, np.arange(len(both)) >= len(train))

    def check(self) -> None:
        """Check that the split is fit to evaluate on.

        Raises:
            DataError: The halves have different ids, or a user and item pair is in both.
        """
        train, test = self
        if not (train.users.equals(test.users) and train.items.equals(test.items)):
            raise DataError("The halves of a split must share their ids. Make it with Split.of(train, test).")
        rated = indicator(train.by_user, bool)
        _refuse_shared(int(rated[test.user, test.item].sum()))


def _refuse_shared(pairs: int) -> None:
    if pairs:
        raise DataError(f"{pairs:,} user and item pairs are in both the training and the test set.")


def hold_out(ratings: Ratings, held: np.ndarray) -> Split:
    """Split ratings by a mask, `held`, that is true for each rating to test on."""
    if held.all() or not held.any():
        raise NotApplicable("There are too few ratings to hold some out and train on the rest.")
    return Split(ratings.subset(~held), ratings.subset(held))


def _test_size(ratings: Ratings, share: float) -> int:
    if not 0 < share < 1:
        raise ValueError(f"The share to hold out must lie between 0 and 1, not {share}.")
    return max(1, round(share * len(ratings)))


def random_split(ratings: Ratings | pd.DataFrame, test: float = 0.1, seed: int = 0) -> Split:
    """Hold out a random share of all the ratings.

    Args:
        ratings: The ratings, or a frame with the columns user, item and rating.
        test: The share to hold out, between 0 and 1. At least one rating is held out.
        seed: The seed of the random choice.

    Returns:
        The training set and the test set.

    Raises:
        NotApplicable: No rating would be left to train on.
    """
    ratings = as_ratings(ratings)
    rng = np.random.default_rng(seed)
    test_rows = rng.choice(len(ratings), _test_size(ratings, test), replace=False)
    held = np.zeros(len(ratings), bool)
    held[test_rows] = True
    return hold_out(ratings, held)


def shuffled_positions(ratings: Ratings, rng: np.random.Generator) -> np.ndarray:
    """Each rating's position, from 0, in a random order of its user's ratings."""
    order = rng.permutation(len(ratings))
    users = pd.Series(ratings.user[order])
    positions = np.empty(len(ratings), np.int64)
    positions[order] = users.groupby(users, sort=False).cumcount()
    return positions


def per_user_split(ratings: Ratings | pd.DataFrame, test: float = 0.1, seed: int = 0) -> Split:
    """Hold out some of each user's ratings, chosen at random.

    A user who would have nothing left to train on is not tested, and keeps every rating for training.

    Args:
        ratings: The ratings, or a frame with the columns user, item and rating.
        test: Under 1, the share of each user's ratings to hold out, rounded to a whole number of ratings.
            From 1 up, how many to hold out.
        seed: The seed of the random choice.

    Returns:
        The training set and the test set.

    Raises:
        NotApplicable: No user has enough ratings.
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
    positions = shuffled_positions(ratings, np.random.default_rng(seed))
    return hold_out(ratings, positions < quota[ratings.user])


def time_split(ratings: Ratings | pd.DataFrame, test: float = 0.1) -> Split:
    """Hold out the latest ratings, so that a model learns from the past and is tested on the future.

    Args:
        ratings: The ratings, or a frame with the columns user, item, rating and timestamp.
        test: The share to hold out, between 0 and 1. Ratings made at the same moment stay on the same
            side, so the test set can be smaller than this.

    Returns:
        The training set and the test set.

    Raises:
        NotApplicable: A rating has no time, or none is later than the last training rating.
    """
    ratings = as_ratings(ratings)
    if ratings.time is None or pd.isna(ratings.time).any():
        raise NotApplicable("A time-ordered split needs a timestamp on every rating.")
    train_size = max(1, len(ratings) - _test_size(ratings, test))
    last_training_time = np.sort(ratings.time)[train_size - 1]
    return hold_out(ratings, ratings.time > last_training_time)


def k_folds(ratings: Ratings | pd.DataFrame, folds: int = 5, seed: int = 0) -> list[Split]:
    """Divide the ratings at random into folds of about equal size, for cross-validation.

    Args:
        ratings: The ratings, or a frame with the columns user, item and rating.
        folds: How many folds to make, at least 2.
        seed: The seed of the random division.

    Returns:
        One split for each fold, which tests on that fold and trains on the rest.

    Raises:
        NotApplicable: There are fewer ratings than folds.
    """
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
