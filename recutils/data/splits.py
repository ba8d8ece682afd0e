"""Ways to hold ratings out. Each returns `Split(train, test)`, disjoint and with the same ids."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recutils.data.frames import checked_numbers
from recutils.data.ids import encode
from recutils.data.matrices import indicator
from recutils.data.ratings import Ratings, as_ratings, read_as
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
    def of(cls, train: Ratings | pd.DataFrame, test: Ratings | pd.DataFrame) -> "Split":
        """Make a split from a training set and a test set that were read separately.

        Attributes of users and items are not carried over, so attach them afterwards.

        Args:
            train: The training set, or a table of it. Its declared scale, threshold and source serve both
                halves.
            test: The test set, or a table of it.

        Returns:
            The two sets, recoded so that a code means the same id in both.

        Raises:
            DataError: A user has rated an item in both sets.
        """
        train = as_ratings(train)
        if not isinstance(test, Ratings):
            test = read_as(test, train.is_events)
        if train.is_events != test.is_events:
            raise DataError("One half of the split holds ratings, and the other events.")
        rows = pd.concat([train.to_frame(), test.to_frame()], join="inner")
        user, users = encode(rows["user"], "user")
        item, items = encode(rows["item"], "item")
        value = np.concatenate([train.value, test.value])
        if train.declared_scale:
            checked_numbers(rows["rating"], train.declared_scale)
        time = rows["timestamp"].to_numpy() if "timestamp" in rows else None
        both = Ratings(
            users,
            items,
            user,
            item,
            value,
            time,
            train.declared_scale,
            source=train.source,
            threshold=train.threshold,
            is_events=train.is_events,
        )
        split = hold_out(both, np.arange(len(both)) >= len(train))
        split.check()
        return split

    def check(self) -> None:
        """Check that the split is fit to evaluate on.

        Raises:
            DataError: The halves have different ids, or a user has rated an item in both. Events may
                recur: evaluation then counts only the items that are new to a user.
        """
        train, test = self
        if not (train.users.equals(test.users) and train.items.equals(test.items)):
            raise DataError("The halves of a split must share their ids. Make it with Split.of(train, test).")
        if not train.is_events and (shared := int(is_seen(train, test).sum())):
            raise DataError(f"{shared:,} user and item pairs are in both the training and the test set.")


def is_seen(train: Ratings, test: Ratings) -> np.ndarray:
    """A mask of the test rows whose user already has that item in the training set."""
    if len(test) == 0:
        return np.zeros(0, bool)
    return indicator(train.by_user, bool)[test.user, test.item]


def _hold_out_pairs(ratings: Ratings, held: np.ndarray) -> Split:
    """Split by a mask of the rows of `ratings.summed()`, so that a pair's events stay on one side."""
    return hold_out(ratings, held[ratings.pair_numbers] if ratings.is_events else held)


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
    pairs = ratings.summed()
    held = np.zeros(len(pairs), bool)
    held[rng.choice(len(pairs), _test_size(pairs, test), replace=False)] = True
    return _hold_out_pairs(ratings, held)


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
    pairs = ratings.summed()
    positions = shuffled_positions(pairs, np.random.default_rng(seed))
    return _hold_out_pairs(ratings, positions < quota[pairs.user])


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
    fold = np.random.default_rng(seed).permutation(len(ratings.summed())) % folds
    return [_hold_out_pairs(ratings, fold == number) for number in range(folds)]


def sample_users(ratings: Ratings, count: int, seed: int = 0) -> Ratings:
    """All the ratings of at most `count` users, drawn at random."""
    present = np.flatnonzero(ratings.user_counts)
    if len(present) <= count:
        return ratings
    chosen = np.zeros(len(ratings.users), bool)
    chosen[np.random.default_rng(seed).choice(present, count, replace=False)] = True
    return ratings.subset(chosen[ratings.user])
