"""The `Evaluator` of study 5's source: metrics on plain frames, and that study's three comparisons."""

from collections.abc import Mapping

import pandas as pd

from recutils.data.splits import Split, per_user_split
from recutils.evaluation.evaluator import PredictionEvaluator
from recutils.evaluation.scoring import evaluate
from recutils.evaluation.tuning import best_on_validation
from recutils.models.base import Model
from recutils.models.baselines import TopPop
from recutils.studies.approaches import COLLABORATIVE, SIX_METRICS, FittedApproaches, three_approaches


class Evaluator(PredictionEvaluator):
    """Scores predictions from any library against the true ratings, or runs study 5 on those ratings.

    A user's list is their top k predictions, so predict every unseen item to rank the whole catalogue.

    Args:
        ratings_df: The true ratings, or a frame of them with the columns user, item and rating.
        predictions_df: A frame with the columns user, item and prediction. Study 5 needs none.
        threshold: Ratings from here up are relevant. The default is 4 on five stars, and otherwise the
            top quarter of the scale.
    """

    def compare_cf_methods(self, k: int = 5, seed: int = 0) -> pd.DataFrame:
        """Compare five collaborative methods and TopPop, with a fifth of each user's ratings held out.

        Args:
            k: The length of the lists.
            seed: Seeds the split.

        Returns:
            A row for each method, and a column for each of six metrics.
        """
        return self._six_metrics({**COLLABORATIVE, "TopPop": TopPop()}, k, seed)

    def compare_approaches(self, k: int = 5, seed: int = 0) -> pd.DataFrame:
        """Compare the best collaborative method with the two approaches that use item attributes.

        Args:
            k: The length of the lists.
            seed: Seeds the split.

        Returns:
            A row for each approach and for TopPop, and a column for each of six metrics.
        """
        return self._six_metrics(self._approaches(k, seed), k, seed)

    def analyze_conditions(self, k: int = 5, seed: int = 0) -> pd.DataFrame:
        """Compare the approaches under five conditions, such as a new user. This needs item attributes.

        Args:
            k: The length of the lists.
            seed: Seeds the splits.

        Returns:
            Precision@k, with a row for each condition and a column for each approach.
        """
        approaches = FittedApproaches(self._approaches(k, seed), self._split(seed), k)
        return approaches.conditions(self.ratings, seed=seed).map(float)

    def _split(self, seed: int) -> Split:
        return per_user_split(self.ratings, 0.2, seed)

    def _approaches(self, k: int, seed: int) -> dict[str, Model]:
        winner = best_on_validation(COLLABORATIVE, self._split(seed).train, "precision", k, seed)
        return three_approaches(COLLABORATIVE[winner])

    def _six_metrics(self, models: Mapping[str, Model], k: int, seed: int) -> pd.DataFrame:
        return evaluate(models, self._split(seed), SIX_METRICS, k).map(float)
