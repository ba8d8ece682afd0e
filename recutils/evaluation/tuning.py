"""Choose settings on validation data, which is cut from the training set."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings, as_ratings
from recutils.data.splits import Split, random_split
from recutils.errors import NotApplicable
from recutils.evaluation.metrics import Metric, as_metric, measure
from recutils.evaluation.outcome import ModelOutcome
from recutils.evaluation.scoring import Models
from recutils.genetic import Genome, Space, evolve, fittest, memoised
from recutils.models.base import Model
from recutils.sweeps import sweep


class Validation:
    """A fifth of the training set, held out to score models by one metric."""

    def __init__(self, train: Ratings, metric: Metric | str, k: int, seed: int) -> None:
        self.metric = as_metric(metric)
        if self.metric.higher_is_better is None:
            raise ValueError(f"Neither way is better for {self.metric.name!r}, so it cannot choose a model.")
        self.split = random_split(train, 0.2, seed)
        self.k = k
        self.refusals: list[str] = []

    def losses(self, models: Iterable[Model]) -> list[float]:
        """Each model's score, turned so that lower is better.

        It is inf for a model that cannot be scored, and the reason joins `refusals`.
        """
        results = sweep(partial(_loss, self.metric, self.k), self.split, models, "validation")
        self.refusals += [result for result in results if isinstance(result, str)]
        return [np.inf if isinstance(result, str) else result for result in results]


def _loss(metric: Metric, k: int, split: Split, model: Model) -> float | str:
    try:
        score = measure(metric, ModelOutcome(model.fit(split.train), split.test, k)).value
    except NotApplicable as reason:
        return f"{type(model).__name__} cannot be scored by {metric.name}. {reason}"
    if np.isnan(score):
        return f"{metric.name} has no value on the validation ratings."
    return -score if metric.higher_is_better else score


def best_on_validation(
    models: Models, train: Ratings, metric: Metric | str = "RMSE", k: int = 10, seed: int = 0
) -> Any:
    """The key of the model that does best on a fifth cut from the training set."""
    validation = Validation(train, metric, k, seed)
    losses = dict(zip(models, validation.losses(models.values()), strict=True))
    if np.isinf(min(losses.values())):
        raise NotApplicable(validation.refusals[0])
    for reason in dict.fromkeys(validation.refusals):
        warnings.warn(reason, stacklevel=2)
    return min(losses, key=lambda name: losses[name])


@dataclass(frozen=True)
class Tuned:
    """What `tune` found.

    Attributes:
        model: The model with the best settings. It is not fitted.
        history: Every genome that was scored: its generation, its settings and its `fitness`. Lower is
            fitter, so a metric where higher is better is negated.
    """

    model: Model
    history: pd.DataFrame = field(repr=False)


def tune(
    model: Model,
    space: Space,
    train: Ratings,
    metric: Metric | str | None = None,
    k: int = 10,
    population: int = 12,
    generations: int = 6,
    seed: int = 0,
) -> Tuned:
    """Search for a model's best settings with a genetic algorithm, on a fifth cut from the training set.

    Args:
        model: The model. Settings that `space` does not name keep their values.
        space: For each setting to search, a list of choices or a `(low, high)` range of whole or real
            numbers.
        train: The training set. Keep the test set out of it.
        metric: A built-in metric's name, or a `Metric`. None means RMSE, or nDCG for a ranker or events.
        k: The length of the lists, for a metric of lists.
        population: The number of genomes in a generation.
        generations: The number of generations.
        seed: Seeds the validation split and the search.

    Returns:
        The best model as `.model`, and every genome with its loss as `.history`.

    Raises:
        NotApplicable: No setting can run on the data, or all do equally well.
    """
    if unknown := set(space) - {setting.name for setting in fields(model)}:
        raise ValueError(
            f"{type(model).__name__} has no setting {min(unknown)!r}. A setting is an annotated field of a "
            "model whose class has @dataclass(frozen=True)."
        )
    train = as_ratings(train)
    usual_metric = "RMSE" if model.predicts_ratings and not train.is_events else "nDCG"
    validation = Validation(train, metric or usual_metric, k, seed)

    @memoised
    def losses(genomes: list[Genome]) -> list[float]:
        return validation.losses(replace(model, **genome) for genome in genomes)

    history = evolve(lambda genomes, _: losses(genomes), space, population, generations, seed)
    if np.isinf(history["fitness"]).all():
        raise NotApplicable(f"No setting in this space can be scored. {validation.refusals[0]}")
    tried = history[list(space)].astype(str).drop_duplicates()
    if len(tried) > 1 and history["fitness"].nunique() == 1:
        raise NotApplicable(
            f"All {len(tried)} settings tried have the same {validation.metric.name}, so none can be "
            "chosen. Check that they affect the scores, and that a ranker sets predicts_ratings = False."
        )
    return Tuned(replace(model, **fittest(history)), history)
