"""Study 4's protocol: what noise on the ratings costs a model, and what an attacker gets back."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from recutils.data.noise import perturb
from recutils.data.ratings import Ratings
from recutils.data.splits import Split
from recutils.evaluation.intervals import Estimate
from recutils.evaluation.metrics import root_mean
from recutils.evaluation.outcome import by_user
from recutils.evaluation.scoring import Models, evaluate
from recutils.sweeps import sweep

Attack = Callable[[Ratings, float], np.ndarray]


def utility_under_noise(models: Models, split: Split, sds: Sequence[float], seed: int) -> pd.DataFrame:
    """RMSE on the true test ratings after training on noisy ones, by model (rows) and sd (columns)."""
    columns = {}
    for sd in sds:
        noisy = Split(perturb(split.train, sd, seed), split.test)
        columns[sd] = evaluate(models, noisy, ["RMSE"])["RMSE"]
    return pd.DataFrame(columns)


def recovery_under_noise(
    attacks: Mapping[str, Attack], train: Ratings, sds: Sequence[float], seed: int
) -> pd.DataFrame:
    """RMSE between an attack's estimates and the true ratings, by attack (rows) and sd (columns).

    With the same seed, the noise is that of `utility_under_noise`.
    """
    tasks = [(attack, sd, seed) for attack in attacks.values() for sd in sds]
    errors = sweep(_recovery_error, train, tasks, "attacks")
    return pd.DataFrame(np.reshape(np.array(errors), (len(attacks), len(sds))), list(attacks), list(sds))


def _recovery_error(train: Ratings, task: tuple[Attack, float, int]) -> Estimate:
    attack, sd, seed = task
    recovered = attack(perturb(train, sd, seed), sd)
    errors = by_user(train.user, error=recovered - train.value)["error"]
    return root_mean([errors**2])
