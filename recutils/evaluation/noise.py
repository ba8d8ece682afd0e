"""Study 4's noise sweep: what noise costs a model, and what an attacker gets back."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.data.splits import Split
from recutils.evaluation.intervals import Estimate
from recutils.evaluation.metrics import error_metrics
from recutils.evaluation.scoring import Models, rating_errors
from recutils.privacy import perturb
from recutils.sweeps import sweep

Attack = Callable[[Ratings, float], np.ndarray]


def utility_under_noise(models: Models, split: Split, sds: Sequence[float], seed: int) -> pd.DataFrame:
    """RMSE on the true test ratings after training on noisy ones: a row a model, a column a noise level."""
    noisy = {sd: Split(perturb(split.train, sd, seed), split.test) for sd in sds}
    return pd.DataFrame({sd: rating_errors(models, one)["RMSE"] for sd, one in noisy.items()})


def _recovery(train: Ratings, task: tuple[Attack, float, int]) -> Estimate:
    attack, sd, seed = task
    return error_metrics(train.user, attack(perturb(train, sd, seed), sd) - train.value)["RMSE"]


def recovery_under_noise(
    attacks: Mapping[str, Attack], train: Ratings, sds: Sequence[float], seed: int
) -> pd.DataFrame:
    """RMSE between each attack's estimates and the true ratings, for the same noise as above."""
    errors = sweep(
        _recovery, train, [(attack, sd, seed) for attack in attacks.values() for sd in sds], "attacks"
    )
    return pd.DataFrame(np.reshape(np.array(errors), (len(attacks), -1)), list(attacks), list(sds))
