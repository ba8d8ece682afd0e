from dataclasses import replace

import numpy as np
import pytest

import recutils as ru
from recutils.data.splits import sample_users


def pairs(ratings):
    return set(zip(ratings.user.tolist(), ratings.item.tolist(), strict=True))


@pytest.mark.parametrize("split", [ru.random_split, ru.per_user_split])
def test_halves_are_disjoint_whole_and_seeded(planted, split):
    train, test = split(planted, 0.2, seed=1)
    assert not pairs(train) & pairs(test)
    assert pairs(train) | pairs(test) == pairs(planted)
    assert len(test) == pytest.approx(0.2 * len(planted), rel=0.03)
    assert pairs(split(planted, 0.2, seed=1).test) == pairs(test) != pairs(split(planted, 0.2, seed=2).test)


def test_nobody_is_left_with_nothing_to_train_on(table):
    ratings = table(*[("a", item, 3) for item in range(5)], ("b", 0, 1), ("b", 1, 2))
    assert ru.per_user_split(ratings, 2).test.user_counts.tolist() == [2, 0]
    with pytest.raises(ru.NotApplicable, match="hold out 5"):
        ru.per_user_split(ratings, 5)


def test_one_moment_stays_on_one_side(table):
    ratings = table(*[("a", item, 3) for item in range(5)])
    timed = replace(ratings, time=np.array([9, 5, 1, 5, 2]))
    assert ru.time_split(timed, 0.4).test.time.tolist() == [9]
    with pytest.raises(ru.NotApplicable, match="timestamp"):
        ru.time_split(ratings)


def test_folds_test_every_rating_once(planted):
    tested = [pair for split in ru.k_folds(planted, 3) for pair in pairs(split.test)]
    assert sorted(tested) == sorted(pairs(planted))


def test_sampled_users_keep_all_their_ratings(planted):
    counts = sample_users(planted, 20).user_counts
    assert np.count_nonzero(counts) == 20
    assert np.array_equal(counts[counts > 0], planted.user_counts[counts > 0])


@pytest.mark.parametrize(
    ("split", "amount"), [(ru.random_split, 1), (ru.per_user_split, 1.5), (ru.k_folds, 1)]
)
def test_bad_amounts_are_refused(planted, split, amount):
    with pytest.raises(ValueError, match=f"not {amount}"):
        split(planted, amount)
