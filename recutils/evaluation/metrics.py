"""Every metric, from rows to estimates.

A ranked item is described by how many items score `above` it and how many others it `ties` with. Ranking
metrics are expectations over the ways to break those ties.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from recutils.evaluation.intervals import Estimate, distinct, ratio
from recutils.threads import kernel


def error_metrics(users: Any, errors: Any) -> dict[str, Estimate]:
    return {
        "RMSE": Estimate(np.sqrt(ratio(users, np.square(errors)).samples.clip(0))),
        "MAE": ratio(users, np.abs(errors)),
    }


def hit_chance(above: Any, ties: Any, k: int) -> np.ndarray:
    return np.clip((k - above) / (ties + 1), 0, 1)


def _gain_of_first(count: Any, k: int) -> np.ndarray:
    """The summed discounts of the first `count` places, of which only the first k count."""
    gains = np.append(0, np.cumsum(1 / np.log2(np.arange(k) + 2)))
    return gains[np.minimum(count, k).astype(int)]


def discounted_gain(above: Any, ties: Any, k: int) -> np.ndarray:
    return (_gain_of_first(above + ties + 1, k) - _gain_of_first(above, k)) / (ties + 1)


@kernel
def sampled_hit_chance(
    above: np.ndarray, ties: np.ndarray, pool: np.ndarray, draws: int, k: int
) -> np.ndarray:
    """The exact chance of the top k against `draws` items drawn from the `pool`: a hypergeometric tail."""
    chances = np.zeros(len(above))
    for case in range(len(above)):
        size, drawn = pool[case], min(draws, pool[case])
        for ahead in range(above[case], above[case] + ties[case] + 1):
            tail = 0.0
            for beaten_by in range(max(0, drawn - (size - ahead)), min(k - 1, ahead, drawn) + 1):
                ways = _log_choose(ahead, beaten_by) + _log_choose(size - ahead, drawn - beaten_by)
                tail += math.exp(ways - _log_choose(size, drawn))
            chances[case] += tail / (ties[case] + 1)
            if tail < 1e-12:  # it only falls from here
                break
    return chances


@kernel
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def list_rows(lists: pd.DataFrame, truth: pd.DataFrame, k: int) -> pd.DataFrame:
    """Precision, recall and nDCG for each user with something relevant; with no list, a user scores 0.

    `lists` has the columns user, item, above and ties. `truth` has the relevant user and item pairs.
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    cases = truth[["user", "item"]].drop_duplicates().merge(lists, how="left", on=["user", "item"])
    above, ties = cases["above"].fillna(k).to_numpy(float), cases["ties"].fillna(0).to_numpy(float)
    cases = cases.assign(hits=hit_chance(above, ties, k), gain=discounted_gain(above, ties, k), relevant=1)
    users = cases.groupby("user")[["hits", "gain", "relevant"]].sum()
    ideal = _gain_of_first(users["relevant"].to_numpy(), k)
    metrics = {"precision": users["hits"] / k, "recall": users["hits"] / users["relevant"]}
    return pd.DataFrame({**metrics, "nDCG": users["gain"] / ideal}).reset_index()


def list_metrics(rows: pd.DataFrame) -> dict[str, Estimate]:
    """Means over users of `list_rows`, and F1 as the harmonic mean of precision and recall."""
    means = {name: ratio(rows["user"], rows[name]) for name in rows.columns.drop("user")}
    p, r = means["precision"].samples.clip(0), means["recall"].samples.clip(0)
    return {**means, "F1": Estimate(2 * p * r / np.maximum(p + r, 1e-300))}


def coverage(lists: pd.DataFrame, catalogue: int) -> Estimate:
    return distinct(lists["user"], lists["item"].to_numpy()) / catalogue
