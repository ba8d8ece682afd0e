"""Results over several seeds, with intervals that cover the seeds as well as the users."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from recutils.evaluation.intervals import Estimate, not_measured, over_runs
from recutils.evaluation.scoring import Models, estimates_frame


def over_seeds(
    score: Callable[..., pd.DataFrame], models: Models, seeds: Sequence[int], *arguments: Any
) -> pd.DataFrame:
    """The table `score(models, *arguments)`, with each model that has a seed averaged over these seeds.

    `score` is a function such as `evaluate`. The split stays the same: resampling users covers that.
    """
    runs = {}
    for name, model in models.items():
        runs[name] = [replace(model, seed=seed) for seed in seeds] if hasattr(model, "seed") else [model]  # type: ignore[call-arg]
    every_run = [(name, model) for name in runs for model in runs[name]]
    table = score({number: model for number, (_, model) in enumerate(every_run)}, *arguments)
    rows = {}
    for name in models:
        numbers = [number for number, (owner, _) in enumerate(every_run) if owner == name]
        rows[name] = {column: over_runs(values) for column, values in table.loc[numbers].items()}
    return estimates_frame(rows)


def mean_table(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The mean of several runs' tables of estimates, such as runs with different noise."""
    first = tables[0]
    aligned = [table.reindex_like(first).map(_estimate).to_numpy() for table in tables]
    cells = [[over_runs(runs) for runs in zip(*rows, strict=True)] for rows in zip(*aligned, strict=True)]
    return pd.DataFrame(cells, first.index, first.columns)


def _estimate(cell: Any) -> Estimate:
    return cell if isinstance(cell, Estimate) else not_measured()
