"""Six metrics on plain frames, so that any library's predictions can be scored."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from recutils.data.ids import encode
from recutils.data.ratings import Ratings, as_ratings
from recutils.data.splits import Split, per_user_split
from recutils.errors import DataError, NotApplicable
from recutils.evaluation.approaches import COLLABORATIVE, Contest, three_approaches
from recutils.evaluation.intervals import Estimate
from recutils.evaluation.metrics import coverage, error_metrics, list_metrics, list_rows
from recutils.evaluation.scoring import all_metrics, best_on_validation
from recutils.models.base import Model
from recutils.models.baselines import TopPop

SIX_METRICS = ["RMSE", "MAE", "precision", "recall", "F1", "coverage"]


class Evaluator:
    """Scores `predictions_df` (user, item, prediction) against the true `ratings_df` (user, item, rating).

    A user's list is their top k predictions, so predict every unseen item to rank the whole catalogue.
    Ratings from `threshold` up are relevant: 4 on a five-point scale, or else the top quarter of the scale.
    """

    def __init__(
        self,
        ratings_df: pd.DataFrame | Ratings,
        predictions_df: pd.DataFrame | None = None,
        threshold: float | None = None,
    ) -> None:
        ratings = as_ratings(ratings_df)
        low, high = ratings.scale
        stars = low >= 0.5 and 4 <= high <= 5 and not (ratings.value % 0.5).any()
        if threshold is None and ratings.declared_scale is None and stars:
            threshold = 4  # a small test set need not span its scale
        self.ratings = ratings if threshold is None else replace(ratings, threshold=threshold)
        self.predictions, self.threshold = predictions_df, self.ratings.liked

    @cached_property
    def _coded(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The truth and the predictions, with the same codes for the same ids."""
        if self.predictions is None or not {"user", "item", "prediction"} <= set(self.predictions):
            raise DataError("This metric needs predictions with the columns user, item and prediction.")
        truth = self.ratings.to_frame()
        codes = {
            name: np.split(encode(pd.concat([truth[name], self.predictions[name]]), name)[0], [len(truth)])
            for name in ("user", "item")
        }
        truth, predictions = (
            frame.assign(user=codes["user"][side], item=codes["item"][side])
            for side, frame in enumerate([truth, self.predictions[["user", "item", "prediction"]]])
        )
        if predictions.duplicated(["user", "item"]).any():
            raise DataError("The predictions hold the same user and item more than once.")
        return truth, predictions.dropna().reset_index(drop=True)

    def _errors(self) -> dict[str, Estimate]:
        rows = self._coded[0].merge(self._coded[1], on=["user", "item"])
        if rows.empty:
            raise DataError("No prediction is for a user and item that has a true rating.")
        if missing := len(self.ratings) - len(rows):
            warnings.warn(f"Left out {missing:,} true ratings that have no prediction.", stacklevel=3)
        return error_metrics(rows["user"], rows["prediction"] - rows["rating"])

    @cached_property
    def _lists(self) -> pd.DataFrame:
        predictions = self._coded[1]
        scores = predictions.groupby("user")["prediction"]
        first, last = (scores.rank(method=method, ascending=False) for method in ("min", "max"))
        return predictions.assign(above=first - 1, ties=last - first)

    def _list_metrics(self, k: int) -> dict[str, Estimate]:
        truth = self._coded[0]
        if not (truth["rating"] >= self.threshold).any():
            raise NotApplicable(f"No true rating is {self.threshold:g} or more. Give a lower threshold.")
        return list_metrics(list_rows(self._lists, truth[truth["rating"] >= self.threshold], k))

    @property
    def users_left_out(self) -> int:
        """How many users have nothing relevant, and so do not count toward precision and recall."""
        ratings = self.ratings
        return len(np.unique(ratings.user)) - len(np.unique(ratings.user[ratings.value >= self.threshold]))

    def rmse(self) -> float:
        return self._errors()["RMSE"].value

    def mae(self) -> float:
        return self._errors()["MAE"].value

    def precision_at_k(self, k: int = 5) -> float:
        return self._list_metrics(k)["precision"].value

    def recall_at_k(self, k: int = 5) -> float:
        return self._list_metrics(k)["recall"].value

    def f1_at_k(self, k: int = 5) -> float:
        return self._list_metrics(k)["F1"].value

    def ndcg_at_k(self, k: int = 5) -> float:
        return self._list_metrics(k)["nDCG"].value

    def coverage(self, k: int = 5) -> float:
        """The share of all items, rated or predicted, that are in some user's top k."""
        lists = self._lists.sort_values(["above", "item"]).groupby("user").head(k)
        return coverage(lists, pd.concat(self._coded)["item"].nunique()).value

    def compare_cf_methods(self, k: int = 5, seed: int = 0) -> pd.DataFrame:
        """Five collaborative methods and TopPop, on a held-out fifth of each user's ratings."""
        return self._six({**COLLABORATIVE, "TopPop": TopPop()}, k, seed)

    def compare_approaches(self, k: int = 5, seed: int = 0) -> pd.DataFrame:
        """The best collaborative method against the other two approaches, which need item attributes."""
        return self._six(self._approaches(k, seed), k, seed)

    def analyze_conditions(self, k: int = 5, seed: int = 0) -> pd.DataFrame:
        """Each approach's precision@k under five conditions."""
        contest = Contest(self._approaches(k, seed), self._split(seed), k)
        return contest.conditions(self.ratings, seed=seed).map(float)

    def _split(self, seed: int) -> Split:
        return per_user_split(self.ratings, 0.2, seed)

    def _approaches(self, k: int, seed: int) -> dict[str, Model]:
        winner = best_on_validation(COLLABORATIVE, self._split(seed).train, "precision", k, seed)
        return three_approaches(COLLABORATIVE[winner])

    def _six(self, models: Mapping[str, Model], k: int, seed: int) -> pd.DataFrame:
        return all_metrics(models, self._split(seed), k)[SIX_METRICS].map(float)
