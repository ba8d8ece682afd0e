"""Study 4: what noise costs a model, and what an attacker gets back."""

import numpy as np
import pytest

import recutils as ru
from recutils.studies.perturbation import recovery_under_noise, utility_under_noise


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_utility_is_the_rmse_on_true_ratings_after_training_on_noisy_ones(planted):
    train, test = split = ru.random_split(planted, 0.2)
    models, sds = {"items": ru.ItemMean(), "users": ru.UserMean()}, [0, 1, 3]
    utility = utility_under_noise(models, split, sds, seed=7).map(float)
    assert (list(utility.index), list(utility)) == (list(models), sds)
    truth = test.to_frame()
    for sd in sds:
        noisy = ru.perturb(train, sd, seed=7).to_frame()
        for name, column in [("items", "item"), ("users", "user")]:
            means = noisy.groupby(column)["rating"].mean().clip(1, 5)
            assert utility.loc[name, sd] == pytest.approx(rmse(truth[column].map(means) - truth["rating"]))


def test_recovery_is_each_attacks_rmse_from_the_true_ratings_at_each_level(planted):
    attacks = {
        "believe": lambda noisy, sd: noisy.value,
        "guess sd": lambda noisy, sd: np.full(len(noisy), sd),
    }
    sds = [0, 1, 3]
    recovery = recovery_under_noise(attacks, planted, sds, seed=7).map(float)
    for sd in sds:
        noise = ru.perturb(planted, sd, seed=7).value - planted.value
        assert recovery[sd].to_dict() == pytest.approx(
            {"believe": rmse(noise), "guess sd": rmse(sd - planted.value)}
        )
    assert recovery.loc["believe"].tolist() == pytest.approx(sds, rel=0.05)
