"""Compare, cross-validate and tune models in one call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.data.splits import Split, k_folds, random_split
from recutils.errors import NotApplicable
from recutils.evaluation.scoring import Splits, all_metrics, as_list, best, oriented, rating_errors
from recutils.genetic import Genome, Space, evolve, fittest
from recutils.models.base import Model
from recutils.sweeps import sweep

ERRORS = ("RMSE", "MAE")
METRICS = (*ERRORS, "precision", "recall", "F1", "nDCG", "coverage")


def standings(scores: pd.Series) -> pd.Series:
    """Each model's place against the best, by the paired interval of their difference."""
    winner, higher = best(scores), oriented(scores)
    places = ["worse" if (higher[winner] - score).low > 0 else "cannot be told apart" for score in higher]
    standing = pd.Series(places, scores.index).where(scores.map(float).notna())
    standing[winner] = "best"
    return standing


def compare(
    models: Iterable[Model] | Mapping[str, Model],
    data: Ratings | pd.DataFrame | Splits,
    k: int | None = 10,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """A row a model and metric: value, 95% interval (low, high), and standing against the best model.

    `data` is ratings to cross-validate on, or splits of them. `k=None` leaves out the metrics of lists.
    """
    named = models if isinstance(models, Mapping) else {model.label: model for model in models}
    if not named:
        raise ValueError("There are no models to compare.")
    splits = k_folds(data, folds, seed) if isinstance(data, Ratings | pd.DataFrame) else as_list(data)
    for split in splits:
        split.check()
    table = rating_errors(named, splits) if k is None else all_metrics(named, splits, k)
    places = {
        metric: standings(table[metric])
        for metric in table
        if metric in METRICS and table[metric].map(float).notna().any()
    }
    rows = [
        (name, metric, score.value, score.low, score.high, places.get(metric, {}).get(name))
        for name, scores in table.iterrows()
        for metric, score in scores.items()
        if not np.isnan(score.value)
    ]
    return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high", "standing"])


def cross_validate(
    model: Model, ratings: Ratings, k: int | None = 10, folds: int = 5, seed: int = 0
) -> pd.DataFrame:
    """`compare` for one model."""
    return compare([model], ratings, k, folds, seed).drop(columns="standing")


@dataclass(frozen=True)
class Tuned:
    model: Model
    history: pd.DataFrame = field(repr=False)


def _loss(metric: str, k: int, split: Split, model: Model) -> float:
    try:
        table = rating_errors({0: model}, split) if metric in ERRORS else all_metrics({0: model}, split, k)
    except NotApplicable:
        return np.inf
    return float(np.nan_to_num(-oriented(table[metric])[0].value, nan=np.inf))


def tune(
    model: Model,
    space: Space,
    train: Ratings,
    metric: str | None = None,
    k: int = 10,
    population: int = 12,
    generations: int = 6,
    seed: int = 0,
) -> Tuned:
    """Evolve the settings named in `space` on a fifth of `train`, by RMSE or (for rankers) nDCG."""
    metric = metric or ("RMSE" if model.predicts_ratings else "nDCG")
    if metric not in (usable := METRICS if model.predicts_ratings else METRICS[2:]):
        raise ValueError(f"{model.label} can be tuned for {', '.join(usable)}, not {metric!r}.")
    if unknown := set(space) - {setting.name for setting in fields(model)}:
        raise ValueError(f"{type(model).__name__} has no setting {min(unknown)!r}.")
    split = random_split(train, 0.2, seed)
    known: dict[str, float] = {}

    def fitness(genomes: list[Genome], generation: int) -> list[float]:
        models = [replace(model, **genome) for genome in genomes]
        new = {repr(one): one for one in models if repr(one) not in known}
        known.update(zip(new, sweep(partial(_loss, metric, k), split, new.values(), "tuning"), strict=True))
        return [known[repr(one)] for one in models]

    history = evolve(fitness, space, population, generations, seed)
    if np.isinf(history["fitness"]).all():
        raise NotApplicable(f"No setting of {model.label} in this space can run on these ratings.")
    return Tuned(replace(model, **fittest(history)), history)
