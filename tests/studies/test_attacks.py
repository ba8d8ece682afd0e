"""Study 4: the noise, and the attacks on it."""

import numpy as np
import pytest

import recutils as ru
from recutils.studies import attacks


def error(guess, ratings):
    return np.sqrt(np.mean((guess - ratings.value) ** 2))


def test_noise_is_fresh_unless_seeded(planted):
    assert not np.array_equal(ru.perturb(planted, 1).value, ru.perturb(planted, 1).value)
    assert np.array_equal(ru.perturb(planted, 1, seed=3).value, ru.perturb(planted, 1, seed=3).value)
    assert error(ru.perturb(planted, 2, seed=0).value, planted) == pytest.approx(2, rel=0.05)
    with pytest.raises(ValueError, match="sd"):
        ru.perturb(planted, -1)


@pytest.mark.parametrize(("sd", "expected"), [(0, [1, 5]), (1, [1.5, 4.5]), (2, [3, 3]), (9, [3, 3])])
def test_the_posterior_mean_takes_off_the_share_that_is_noise(table, sd, expected):
    noisy = table(("a", "x", 1), ("b", "x", 5))  # the residuals' mean square is 4
    assert attacks.posterior_mean(noisy, np.array([3.0, 3.0]), sd) == pytest.approx(expected)


def test_the_posterior_mean_stays_inside_the_scale(table):
    noisy = table(("a", "x", 1), ("b", "x", 5)).with_values([-3, 9])
    assert attacks.posterior_mean(noisy, np.array([3.0, 3.0]), 1).tolist() == [1, 5]


def test_the_posterior_mean_reaches_the_gaussian_limit(planted):
    truth = planted.with_values(np.random.default_rng(0).normal(3, 0.5, len(planted)))
    recovered = attacks.posterior_mean(ru.perturb(truth, 0.5, seed=1), np.full(len(truth), 3), 0.5)
    assert error(recovered, truth) == pytest.approx(0.5 / 2**0.5, rel=0.04)


def test_the_spectral_filter_keeps_a_pattern_and_drops_the_noise(table):
    truth = table(*[(user, item, 2 + 2 * ((user + item) % 2)) for user in range(100) for item in range(100)])
    targets = truth.subset(np.arange(0, len(truth), 7))
    recovered = attacks.spectral_filter(ru.perturb(truth, 1, seed=0), targets, 1)
    assert error(recovered, targets) < 0.25  # the noisy values, or the biases alone, are off by 1
