"""Fit models on splits and score them. Tables have a row a model and an `Estimate` in each cell."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.data.splits import Split, random_split, sample_users
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, combine, exact, ratio
from recutils.evaluation.metrics import coverage, error_metrics, list_metrics, list_rows
from recutils.models.base import Model
from recutils.models.fitted import Fitted
from recutils.models.selection import NO_OPINION, places_in_rows
from recutils.sweeps import sweep

Models = Mapping[Any, Model]
Splits = Split | Sequence[Split]
Parts = dict[str, pd.DataFrame]


def as_list(splits: Splits) -> list[Split]:
    return [Split(*splits)] if isinstance(splits[0], Ratings) else list(splits)  # type: ignore[arg-type]


def _attempt(measure: Callable, splits: list[Split], task: tuple[Model, int]) -> Parts | str:
    model, number = task
    try:
        return measure(model.fit(splits[number].train), splits[number].test)
    except NotApplicable as reason:
        return str(reason)


def score_table(
    models: Models,
    splits: Splits,
    measure: Callable[[Fitted, Ratings], Parts],
    summary: Callable[..., dict[Any, Estimate]],
) -> pd.DataFrame:
    """`measure` gives frames of rows for a fitted model and a test set; `summary` gets them pooled,
    indexed by split.

    A model that cannot apply gets an empty row, and a warning gives the reason.
    """
    splits = as_list(splits)
    tasks = [(model, number) for model in models.values() for number in range(len(splits))]
    results = iter(sweep(partial(_attempt, measure), splits, tasks, "models"))
    rows: list[dict[Any, Estimate]] = []
    skipped: dict[str, dict[str, None]] = {}  # the kinds of model for each reason
    for model in models.values():
        parts: list[Any] = [next(results) for _ in splits]
        if refusals := [part for part in parts if isinstance(part, str)]:
            skipped.setdefault(refusals[0], {})[type(model).__name__] = None
            rows.append({})
        else:
            rows.append(
                summary(
                    **{
                        name: pd.concat([part[name] for part in parts], keys=range(len(parts)))
                        for name in parts[0]
                    }
                )
            )
    if not any(rows):
        raise NotApplicable(" ".join(skipped))
    for reason, kinds in skipped.items():
        warnings.warn(f"Skipped {', '.join(kinds)}: {reason}", stacklevel=3)
    return estimates_frame(dict(zip(models, rows, strict=True)))


def estimates_frame(rows: Mapping[Any, Mapping[Any, Estimate]]) -> pd.DataFrame:
    """Rows of named estimates as a table; where a row lacks one, it is marked as not measured."""
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    cells = [[row.get(name, exact()) for name in columns] for row in rows.values()]
    return pd.DataFrame(cells, pd.Index(list(rows)), pd.Index(columns))


def error_rows(fitted: Fitted, test: Ratings) -> Parts:
    """A row for each test rating: user (a code), error, and whether the fallback stood in."""
    if not fitted.predicts_ratings:
        raise NotApplicable("It ranks items, and predicts no ratings.")
    prediction, fallback = fitted.predict_codes(test.user, test.item)
    return {
        "errors": pd.DataFrame({"user": test.user, "error": prediction - test.value, "fallback": fallback})
    }


def error_summary(errors: pd.DataFrame) -> dict[str, Estimate]:
    shares = {name: ratio(errors["user"], errors[name]) for name in errors.columns.drop(["user", "error"])}
    return {**error_metrics(errors["user"], errors["error"]), **shares}


def rating_errors(models: Models, splits: Splits) -> pd.DataFrame:
    """RMSE, MAE and the fallback's share, pooled over the splits."""
    return score_table(models, splits, error_rows, error_summary)


def relevant(train: Ratings, test: Ratings) -> pd.DataFrame:
    """The liked test pairs, as codes. On large data, those of a fixed sample of users."""
    liked = test.subset(test.value >= train.liked)
    liked = sample_users(liked, int(np.clip(2e8 / max(len(train.items), len(train) / 50), 500, 10_000)))
    return pd.DataFrame({"user": liked.user, "item": liked.item})


def top_lists(fitted: Fitted, users: Iterable[int], k: int, barred: Callable | None = None) -> pd.DataFrame:
    """The lists that `recommend` gives these user codes, from the whole unseen catalogue."""
    codes = np.unique(np.array(users, np.int32))
    items, scores = fitted.top_codes(codes, k, barred)
    listed = scores > -np.inf
    row = np.nonzero(listed)[0]
    return pd.DataFrame({"user": codes[row], "item": items[listed], "fallback": scores[listed] <= NO_OPINION})


def places(fitted: Fitted, truth: pd.DataFrame, barred: Callable | None = None) -> pd.DataFrame:
    """The pairs of `truth`, each with how many unseen items score above it and how many tie with it."""
    truth = truth.sort_values("user")
    users, row = np.unique(truth["user"].to_numpy(np.int32), return_inverse=True)
    counts = np.zeros((len(truth), 2))

    def count(start: int, stop: int) -> None:
        here, scores = slice(*np.searchsorted(row, [start, stop])), fitted.ranking_rows(users[start:stop])
        if barred:
            np.copyto(scores, -np.inf, where=barred(users[start:stop]))
        rows = (row[here] - start).astype(np.int32)
        targets = scores[rows, truth["item"].to_numpy()[here]]
        found = places_in_rows(scores, rows, targets, np.empty((len(rows), 0)))
        counts[here] = np.where(targets[:, None] > -np.inf, found[:, :2] - [0, 1], np.nan)

    fitted.scorer.in_user_blocks(count, users)
    return truth.assign(above=counts[:, 0], ties=counts[:, 1])


def _both_rows(k: int, fitted: Fitted, test: Ratings) -> Parts:
    truth = relevant(fitted.train, test)
    lists = top_lists(fitted, truth["user"], k)
    errors = error_rows(fitted, test) if fitted.predicts_ratings else {}
    return {**errors, "lists": lists, "users": list_rows(places(fitted, truth), truth, k)}


def _both_summary(
    catalogue: int, lists: pd.DataFrame, users: pd.DataFrame, errors: pd.DataFrame | None = None
) -> dict[str, Estimate]:
    of_ratings = {} if errors is None else error_summary(errors)
    of_lists = {
        "coverage": combine(np.mean, (coverage(one, catalogue) for _, one in lists.groupby(level=0))),
        "list fallback": ratio(lists["user"], lists["fallback"]),
    }
    return {**of_ratings, **list_metrics(users), **of_lists}


def all_metrics(models: Models, splits: Splits, k: int = 10) -> pd.DataFrame:
    """Rating errors, and the quality of top-k lists."""
    catalogue = len(as_list(splits)[0].train.items)
    return score_table(models, splits, partial(_both_rows, k), partial(_both_summary, catalogue))


def oriented(scores: pd.Series) -> pd.Series:
    """A column of a table, turned so that higher is better."""
    return -scores if scores.name in ("RMSE", "MAE") else scores


def best(scores: pd.Series) -> Any:
    values = oriented(scores).map(float)
    if values.isna().all():
        raise NotApplicable(f"No held-out rating counts toward {scores.name}.")
    return values.idxmax()


def best_on_validation(
    models: Models, train: Ratings, metric: str = "RMSE", k: int = 10, seed: int = 0
) -> Any:
    """The key of the model that does best on a fifth cut from the training set."""
    split = random_split(train, 0.2, seed)
    table = rating_errors(models, split) if metric in ("RMSE", "MAE") else all_metrics(models, split, k)
    return best(table[metric])
