"""Study 4: gains over the control, and splits with ratings removed or blurred."""

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import constant, not_measured
from recutils.evaluation.scoring import evaluate
from recutils.studies.perturbation import (
    count_tested_users,
    count_worse,
    gain_of_most,
    gains,
    joined,
    recovery_error,
    removal_splits,
    rmse_on,
    shared_test_ratings,
    with_noise,
)


def pairs(ratings):
    return set(zip(ratings.user, ratings.item, strict=True))


@pytest.fixture
def uneven(table):
    """Six users with 2 ratings, and five with 6."""
    counts = [2] * 6 + [6] * 5
    return table(*[(user, item, (user * item) % 5) for user, n in enumerate(counts) for item in range(n)])


def test_a_gain_is_the_controls_error_less_the_methods():
    rmse = pd.Series({"good": constant(1), "control": constant(3), "bad": constant(4), "other": constant(0)})
    found = gains(rmse, ["good", "bad", "absent"]).map(float)
    assert found.to_dict() == pytest.approx({"good": 2, "bad": -1, "absent": np.nan}, nan_ok=True)
    assert gains(rmse.drop("control"), ["good"]).map(float).isna().all()


@pytest.mark.parametrize(
    ("values", "expected"), [([9, -1, 8, -2], -1), ([9, 1, 8, -2], 1), ([3, -5, 2], 2), ([3, -5, -2], -2)]
)
def test_most_means_more_than_half(values, expected):
    gain = gain_of_most(map(constant, values))
    assert (gain.value, gain.low, gain.high) == (expected, expected, expected)


def test_only_a_higher_error_counts_as_worse():
    assert count_worse(map(constant, [0.5, 0, -0.001, -2])).value == 2


@pytest.mark.parametrize("summary", [gain_of_most, count_worse])
def test_one_missing_gain_leaves_the_whole_unmeasured(summary):
    assert np.isnan(summary([constant(1), constant(2), constant(3), not_measured()]).value)


def test_removal_tests_only_users_who_keep_a_rating(uneven):
    splits = removal_splits(uneven, [3, 1], seed=0)
    assert list(splits) == [1, 3]
    assert splits[1].test.user_counts.tolist() == [1] * 11
    assert splits[3].test.user_counts.tolist() == [0] * 6 + [3] * 5
    assert [count_tested_users(split) for split in splits.values()] == [11, 5]


def test_removals_that_leave_too_few_users_are_left_out(uneven):
    with pytest.warns(UserWarning, match="remove 6"):
        assert list(removal_splits(uneven, [1, 6], seed=0)) == [1]
    with pytest.raises(NotApplicable, match="remove 6"):
        removal_splits(uneven, [6], seed=0)
    with pytest.raises(NotApplicable, match="removes no ratings"):
        removal_splits(uneven, [], seed=0)
    with pytest.raises(NotApplicable, match="Fewer than 5"):
        count_tested_users(ru.per_user_split(uneven.subset(uneven.user < 4), 1))


def test_the_shared_ratings_are_the_first_removed_from_users_tested_in_every_split(uneven):
    splits = removal_splits(uneven, [1, 3], seed=4)
    shared = shared_test_ratings(splits.values())
    assert shared.user_counts.tolist() == [0] * 6 + [1] * 5
    assert pairs(shared) == pairs(splits[1].test) & pairs(splits[3].test)


def test_rmse_on_some_ratings_leaves_out_the_others(uneven):
    train, test = split = ru.per_user_split(uneven, 3)
    some = test.subset(np.array([0, 4, 5]))
    scores = evaluate({"mean": ru.GlobalMean()}, split, [rmse_on(some, "some")])
    assert scores.loc["mean", "some"].value == pytest.approx(np.sqrt(np.mean((some.value - train.mean) ** 2)))


def test_noise_goes_on_both_halves_and_changes_nothing_else(planted):
    split = ru.random_split(planted, 0.5)
    noisy = with_noise(split, 2, seed=7)
    for true_half, noisy_half in zip(split, noisy, strict=True):
        assert np.array_equal(noisy_half.user, true_half.user)
        assert np.array_equal(noisy_half.item, true_half.item)
        assert noisy_half.scale == (1, 5)
    noise = joined(noisy).value - joined(split).value
    assert noise == pytest.approx(np.random.default_rng(7).normal(0, 2, len(planted)))


def test_the_recovery_error_is_the_rmse_from_the_true_ratings(table):
    truth = table(("a", "x", 1), ("b", "x", 5))
    assert recovery_error(np.array([2.0, -2.0]), truth).value == pytest.approx(5)
