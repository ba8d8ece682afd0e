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


def test_attacks_use_the_planted_structure(planted):
    noisy = ru.perturb(planted, 1, seed=0)
    given = error(attacks.take_as_given(noisy, 1), planted)
    biases = error(attacks.posterior_mean(noisy, 1, ru.Baseline()), planted)
    assert error(attacks.posterior_mean(noisy, 1, ru.BayesianMF()), planted) < 0.8 * biases < 0.8 * given
    assert error(attacks.spectral_filter(noisy, 1), planted) < given


def test_without_noise_everything_is_recovered(planted):
    assert error(attacks.posterior_mean(planted, 0, ru.Baseline()), planted) == 0


def test_the_posterior_mean_reaches_the_gaussian_limit(planted):
    truth = planted.with_values(np.random.default_rng(0).normal(3, 0.5, len(planted)))
    recovered = attacks.posterior_mean(ru.perturb(truth, 0.5, seed=1), 0.5, ru.GlobalMean())
    assert error(recovered, truth) == pytest.approx(0.5 / 2**0.5, rel=0.04)
