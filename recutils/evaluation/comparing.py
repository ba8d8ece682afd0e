"""Compare models, and say which differences are sure."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recutils.data.frames import is_table
from recutils.data.ratings import Ratings, as_ratings
from recutils.data.splits import k_folds
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import surely_below
from recutils.evaluation.metrics import Metric, as_metric, as_metrics
from recutils.evaluation.scoring import as_splits, evaluate
from recutils.models.base import Model


def compare(
    models: Model | Iterable[Model] | Mapping[str, Model],
    data: Any,
    k: int | None = 10,
    folds: int = 5,
    seed: int = 0,
    metrics: Iterable[Metric | str] | None = None,
) -> pd.DataFrame:
    """Fit and measure several models on the same splits.

    A model that cannot run on the data is skipped with a warning. Rankers, and events, get no rating errors.

    Args:
        models: A model, or several, or a mapping from your names to them.
        data: Ratings or a table to cross-validate on, or a `Split`, or a list of splits.
        k: The length of the lists. None leaves out the metrics of lists.
        folds: The number of folds, when `data` is ratings.
        seed: Seeds those folds.
        metrics: Names of built-in metrics, and `Metric` records of your own. None means all the built-in
            ones.

    Returns:
        A row for each model and metric, with the columns model, metric, value, low and high (the 95%
        interval) and standing: "best", "worse" than the best, or "cannot be told apart" from it.
        Standings allow for the number of models. Where a metric has no intervals, only the best is marked.
    """
    named = _by_name([models] if isinstance(models, Model) else models)
    records = as_metrics(metrics)
    splits = (
        k_folds(as_ratings(data), folds, seed)
        if isinstance(data, Ratings) or is_table(data)
        else as_splits(data)
    )
    for split in splits:
        split.check()
    table = evaluate(named, splits, records, k)

    measured = [metric for metric in records if metric.name in table]
    standing = {metric.name: standings(table[metric.name], metric) for metric in measured}
    rows = []
    for model, scores in table.iterrows():
        for metric in measured:
            score = scores[metric.name]
            if not np.isnan(score.value):
                against_best = standing[metric.name].get(model)
                rows.append((model, metric.name, score.value, score.low, score.high, against_best))
    results = pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high", "standing"])
    if metrics is not None and (absent := {metric.name for metric in records} - set(results["metric"])):
        warnings.warn(
            f"No model has a value for {', '.join(sorted(absent))}. A metric of lists needs k, one of "
            "ratings needs a model that predicts them, and values that are NaN are left out.",
            stacklevel=2,
        )
    return results


def _by_name(models: Iterable[Model] | Mapping[str, Model]) -> Mapping[str, Model]:
    listed = list(models.values() if isinstance(models, Mapping) else models)
    if not listed:
        raise ValueError("There are no models to compare.")
    for model in listed:
        if not isinstance(model, Model):
            raise TypeError(f"Give models that are built but not fitted, such as ru.EASE(), not {model!r}.")
    return models if isinstance(models, Mapping) else {model.label: model for model in listed}


def cross_validate(
    model: Model,
    ratings: Ratings,
    k: int | None = 10,
    folds: int = 5,
    seed: int = 0,
    metrics: Iterable[Metric | str] | None = None,
) -> pd.DataFrame:
    """Measure one model by cross-validation.

    Args:
        model: The model.
        ratings: The ratings. Each is held out once.
        k: The length of the lists. None leaves out the metrics of lists.
        folds: The number of folds.
        seed: Seeds the folds.
        metrics: As in `compare`.

    Returns:
        The frame that `compare` gives, without the column standing.
    """
    return compare([model], ratings, k, folds, seed, metrics).drop(columns="standing")


def oriented(scores: pd.Series, metric: Metric | str) -> pd.Series:
    """Estimates of a metric, negated if need be so that higher is better."""
    return scores if as_metric(metric).higher_is_better else -scores


def best(scores: pd.Series, metric: Metric | str) -> Any:
    """The name of the best of these estimates of a metric."""
    values = oriented(scores, metric).map(float)
    if values.isna().all():
        raise NotApplicable(f"No held-out rating counts toward {as_metric(metric).name}.")
    return values.idxmax()


def standings(scores: pd.Series, metric: Metric | str) -> dict[Any, str]:
    """How each measured model stands against the best, allowing for the number of models."""
    measured = scores[scores.map(float).notna()]
    if measured.empty or as_metric(metric).higher_is_better is None:
        return {}
    winner, higher = best(measured, metric), oriented(measured, metric)
    if np.isnan(higher[winner].low):  # without intervals, nothing can be said of the others
        return {winner: "best"}
    worse = surely_below(higher[winner], list(higher))
    standing = {
        name: "worse" if is_worse else "cannot be told apart"
        for name, is_worse in zip(higher.index, worse, strict=True)
    }
    return standing | {winner: "best"}
