"""Fit models on splits and measure them. A table has a row for each model and an `Estimate` in each cell."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from recutils.data.frames import is_table
from recutils.data.ratings import Ratings
from recutils.data.splits import Split
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, not_measured
from recutils.evaluation.metrics import Metric, as_metrics
from recutils.evaluation.outcome import ModelOutcome, NotMeasurable
from recutils.models.base import Model
from recutils.models.fitted import Fitted
from recutils.sweeps import sweep

Models = Mapping[Any, Model]
Splits = Split | Sequence[Split]


def as_splits(splits: Splits) -> list[Split]:
    """One split, a plain (train, test) pair, or several splits, as a list."""
    if is_table(splits[0]):
        return [Split.of(*splits)]
    if isinstance(splits[0], Ratings):
        return [Split(*splits)]  # type: ignore[arg-type]
    return list(splits)  # type: ignore[arg-type]


def evaluate(
    models: Models, splits: Splits, metrics: Iterable[Metric | str] | None = None, k: int | None = None
) -> pd.DataFrame:
    """A column for each metric that applies, pooled over the splits. Metrics of lists need `k`."""
    records = as_metrics(metrics)
    return score_table(models, splits, partial(_run_metrics, records, k), partial(_summarise, records))


def _run_metrics(metrics: list[Metric], k: int | None, fitted: Fitted, test: Ratings) -> dict[str, Any]:
    outcome = ModelOutcome(fitted, test, k)
    results, refusals = {}, []
    for metric in metrics:
        try:
            results[metric.name] = metric.function(outcome)
        except NotMeasurable as refusal:
            refusals.append(refusal)
    if not results:
        raise refusals[0]
    return results


def _summarise(metrics: list[Metric], results: list[dict[str, Any]]) -> dict[str, Estimate]:
    return {
        metric.name: metric.summary([of_split[metric.name] for of_split in results])
        for metric in metrics
        if metric.name in results[0]
    }


def score_table(
    models: Models,
    splits: Splits,
    run: Callable[[Fitted, Ratings], Any],
    summary: Callable[[list[Any]], dict[Any, Estimate]],
) -> pd.DataFrame:
    """Fit each model on each split, side by side, and make a table of what `run` finds.

    `run` gets a fitted model and its test set. `summary` turns one model's results on all the splits into
    its row. A model that cannot apply gets an empty row, and a warning gives the reason.
    """
    splits = as_splits(splits)
    tasks = [(model, number) for model in models.values() for number in range(len(splits))]
    results = iter(sweep(partial(_fit_and_run, run), splits, tasks, "models"))

    rows: dict[Any, dict[Any, Estimate]] = {}
    skipped = defaultdict(list)  # the kinds of model for each reason
    for name, model in models.items():
        of_model = [next(results) for _ in splits]
        refusals = [result for result in of_model if isinstance(result, NotApplicable)]
        if refusals:
            skipped[str(refusals[0])].append(type(model).__name__)
        rows[name] = {} if refusals else summary(of_model)

    if not any(rows.values()):
        raise NotApplicable(" ".join(skipped))
    for reason, kinds in skipped.items():
        warnings.warn(f"Skipped {', '.join(dict.fromkeys(kinds))}: {reason}", stacklevel=4)
    return estimates_frame(rows)


def _fit_and_run(run: Callable[[Fitted, Ratings], Any], splits: list[Split], task: tuple[Model, int]) -> Any:
    model, number = task
    train, test = splits[number]
    try:
        return run(model.fit(train), test)
    except NotApplicable as refusal:
        return NotApplicable(str(refusal))  # without the traceback, which holds the fitted model


def estimates_frame(rows: Mapping[Any, Mapping[Any, Estimate]]) -> pd.DataFrame:
    """Rows of named estimates as a table. Where a row lacks one, it is marked as not measured."""
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    cells = [[row.get(name, not_measured()) for name in columns] for row in rows.values()]
    return pd.DataFrame(cells, pd.Index(list(rows)), pd.Index(columns))
