"""Metrics on plain frames, so that any library's predictions can be scored."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from recutils.data.frames import as_frame
from recutils.data.ids import encode, look_up_some
from recutils.data.ratings import Ratings, as_ratings
from recutils.errors import DataError, NotApplicable
from recutils.evaluation.metrics import Metric, as_metric, measure
from recutils.evaluation.outcome import Outcome, by_user
from recutils.models.ranking import HeldOut, Ranking, rank_pairs


class PredictionEvaluator:
    """The part of `recutils.Evaluator` that scores predictions. That class describes the arguments."""

    def __init__(
        self,
        ratings_df: pd.DataFrame | Ratings,
        predictions_df: pd.DataFrame | None = None,
        threshold: float | None = None,
    ) -> None:
        ratings = as_ratings(ratings_df).summed()
        if threshold is None and ratings.declared_scale is None and _looks_like_stars(ratings):
            threshold = 4  # a small test set need not span its scale
        self.ratings = ratings if threshold is None else replace(ratings, threshold=threshold)
        self.predictions = None if predictions_df is None else as_frame(predictions_df)
        self.threshold = self.ratings.liked

    def score(self, metric: Metric | str, k: int | None = 5) -> float:
        """Measure the predictions by any metric.

        Args:
            metric: A built-in metric's name, or a `Metric` that needs no training set.
            k: The length of the lists, for a metric of lists.

        Returns:
            The metric's value.
        """
        value = measure(metric, _FrameOutcome(*self._coded, k)).value
        if np.isnan(value) and not (self.ratings.value >= self.threshold).any():
            raise NotApplicable(f"No true rating is {self.threshold:g} or more. Give a lower threshold.")
        if np.isnan(value):
            raise NotApplicable(f"{as_metric(metric).name} has no value on these predictions.")
        return value

    def rmse(self) -> float:
        """Measure the predicted ratings' RMSE.

        Returns:
            The root mean squared error, over the true ratings that have a prediction.
        """
        return self.score("RMSE")

    def mae(self) -> float:
        """Measure the predicted ratings' MAE.

        Returns:
            The mean absolute error, over the true ratings that have a prediction.
        """
        return self.score("MAE")

    def precision_at_k(self, k: int = 5) -> float:
        """Measure the lists' precision.

        Args:
            k: The length of the lists.

        Returns:
            The share of a user's top k that is relevant, averaged over users.
        """
        return self.score("precision", k)

    def recall_at_k(self, k: int = 5) -> float:
        """Measure the lists' recall.

        Args:
            k: The length of the lists.

        Returns:
            The share of a user's relevant items that is in their top k, averaged over users.
        """
        return self.score("recall", k)

    def f1_at_k(self, k: int = 5) -> float:
        """Measure the lists' F1.

        Args:
            k: The length of the lists.

        Returns:
            The harmonic mean of precision and recall.
        """
        return self.score("F1", k)

    def ndcg_at_k(self, k: int = 5) -> float:
        """Measure the lists' nDCG.

        Args:
            k: The length of the lists.

        Returns:
            The discounted gain of a user's top k over the best possible, averaged over users.
        """
        return self.score("nDCG", k)

    def coverage(self, k: int = 5) -> float:
        """Measure the lists' coverage.

        Args:
            k: The length of the lists.

        Returns:
            The share of all items, rated or predicted, that are in some user's top k.
        """
        return self.score("coverage", k)

    @property
    def users_left_out(self) -> int:
        """How many users have nothing relevant, and so do not count toward precision and recall."""
        users = self.ratings.user
        return len(np.unique(users)) - len(np.unique(users[self.ratings.value >= self.threshold]))

    @cached_property
    def _coded(self) -> tuple[Ratings, pd.DataFrame]:
        """The true ratings and the predictions, with the same codes for the same ids."""
        predicted = self.predictions
        if predicted is None or not {"user", "item", "prediction"} <= set(predicted):
            raise DataError("This metric needs predictions with the columns user, item and prediction.")
        truth = self.ratings.to_frame()
        user, users = encode(pd.concat([truth["user"], predicted["user"]]), "user")
        item, items = encode(pd.concat([truth["item"], predicted["item"]]), "item")
        n_true = len(truth)
        for name in ("user", "item"):
            look_up_some(pd.Index(truth[name].unique(), name=name), pd.Index(predicted[name].unique()))
        test = Ratings(
            users,
            items,
            user[:n_true],
            item[:n_true],
            self.ratings.value,
            threshold=self.threshold,
            is_events=self.ratings.is_events,
        )
        predicted = predicted[["prediction"]].assign(user=user[n_true:], item=item[n_true:])
        if predicted.duplicated(["user", "item"]).any():
            raise DataError("The predictions hold the same user and item more than once.")
        return test, predicted.dropna()


def _looks_like_stars(ratings: Ratings) -> bool:
    low, high = ratings.scale
    return low >= 0.5 and 4 <= high <= 5 and not (ratings.value % 0.5).any()


class _FrameOutcome(Outcome):
    """`predicted` has the columns user, item and prediction, in the codes of `test`."""

    def __init__(self, test: Ratings, predicted: pd.DataFrame, k: int | None) -> None:
        super().__init__(test, k)
        self._predicted = predicted

    @cached_property
    def _predictions(self) -> pd.DataFrame:
        self.test.require_ratings("This metric")
        truth = by_user(self.test.user, item=self.test.item, rating=self.test.value).reset_index()
        matched = truth.merge(self._predicted, on=["user", "item"])
        if matched.empty:
            raise DataError("No prediction is for a user and item that has a true rating.")
        if missing := len(truth) - len(matched):
            warnings.warn(f"Left out {missing:,} true ratings that have no prediction.", stacklevel=2)
        return matched.assign(fallback=False).set_index("user")

    def _relevant_ratings(self) -> Ratings:
        return self.test.subset(self.test.value >= self.test.liked)

    def _users_with_lists(self) -> np.ndarray:
        return np.arange(len(self.test.users))

    def _rank(self, users: np.ndarray, k: int, held_out: HeldOut) -> Ranking:
        return rank_pairs(
            self._predicted["user"].to_numpy(),
            self._predicted["item"].to_numpy(),
            self._predicted["prediction"].to_numpy(),
            self.test.user_hashes,
            self.test.item_hashes,
            k,
            held_out,
        )
