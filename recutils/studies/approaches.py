"""Study 5's protocol: collaborative, content-based and knowledge-based lists, under five conditions."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.data.splits import Split, hold_out, shuffled_positions
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, ratio
from recutils.evaluation.metrics import measure
from recutils.evaluation.outcome import ModelOutcome, relevant_ratings
from recutils.evaluation.scoring import estimates_frame
from recutils.models.base import Model
from recutils.models.baselines import TopPop
from recutils.models.content import ContentBased, tf_idf_vectors
from recutils.models.knowledge import KnowledgeBased, SimulatedRequirementsScorer
from recutils.models.neighbours import ItemKNN, UserKNN
from recutils.models.sgd import BiasedMF
from recutils.models.slope_one import SlopeOne
from recutils.studies.top_n import short_head

COLLABORATIVE: dict[str, Model] = {
    "SVD": BiasedMF(),
    "item-based": ItemKNN(),
    "user-based": UserKNN(),
    "Slope One": SlopeOne(),
    "plain kNN": UserKNN(similarity="cosine", centre="none"),
}
SIX_METRICS = ["RMSE", "MAE", "precision", "recall", "F1", "coverage"]
FILTERED = "collaborative, filtered"  # the collaborative model, held to each user's requirement


def three_approaches(collaborative: Model) -> dict[str, Model]:
    """The three approaches by name, with TopPop as the bar that any recommender should clear."""
    return {
        "collaborative": collaborative,
        "content-based": ContentBased(),
        "knowledge-based": KnowledgeBased(),
        "TopPop": TopPop(),
    }


class FittedApproaches:
    """Models fitted on one split, whose lists have `k` items. One must be named "collaborative"."""

    def __init__(self, models: dict[str, Model], split: Split, k: int) -> None:
        self.models = models
        self.train, self.test = split
        self.k = k
        self.requirements = SimulatedRequirementsScorer(self.train)
        self.fitted = {name: model.fit(self.train) for name, model in models.items()}

    def precision(self, counted: np.ndarray | None = None) -> dict[str, Estimate]:
        """Each model's precision@k, where only the test ratings of the mask `counted` can be relevant."""
        test = self.test if counted is None else self.test.subset(counted)
        return {name: measure("precision", outcome) for name, outcome in self._outcomes(test).items()}

    def precision_among(self, offered: np.ndarray) -> dict[str, Estimate]:
        """Each model's precision@k when lists are drawn from the items of the mask `offered`."""
        outcomes = self._outcomes(self.test.subset(offered[self.test.item]), excluded=~offered)
        return {name: measure("precision", outcome) for name, outcome in outcomes.items()}

    def conditions(self, ratings: Ratings, few: int = 3, seed: int = 0) -> pd.DataFrame:
        """Precision@k of each model (columns) under five conditions (rows).

        The two cold starts split the whole `ratings` anew. A cold-start user keeps `few` ratings.
        """
        rng = np.random.default_rng(seed)
        new_users = rng.random(len(ratings.users)) < 0.25
        beyond_the_few = shuffled_positions(ratings, rng) >= few
        new_items = rng.random(len(ratings.items)) < 0.1

        def dense_data() -> dict[str, Estimate]:
            counts = self.train.user_counts
            tested = np.unique(relevant_ratings(self.train, self.test).user)
            if len(tested) == 0:
                raise NotApplicable("No test rating is relevant.")
            most_active = counts >= np.quantile(counts[tested], 0.75)
            return self.precision(most_active[self.test.user])

        def cold_start_user() -> dict[str, Estimate]:
            split = hold_out(ratings, new_users[ratings.user] & beyond_the_few)
            return FittedApproaches(self.models, split, self.k).precision()

        def cold_start_item() -> dict[str, Estimate]:
            split = hold_out(ratings, new_items[ratings.item])
            return FittedApproaches(self.models, split, self.k).precision_among(new_items)

        def niche_categories() -> dict[str, Estimate]:
            return self.precision_among(self.niche_items())

        def explicit_constraints() -> dict[str, Estimate]:
            return self.precision(~self.requirements.breaks_requirement(self.test.user, self.test.item))

        conditions: dict[str, Callable[[], dict[str, Estimate]]] = {
            "dense data": dense_data,
            "cold-start user": cold_start_user,
            "cold-start item": cold_start_item,
            "niche categories": niche_categories,
            "explicit constraints": explicit_constraints,
        }
        rows = {}
        for name, condition in conditions.items():
            try:
                rows[name] = condition()
            except NotApplicable as reason:
                rows[name] = {}
                warnings.warn(f"Skipped {name}: {reason}", stacklevel=2)
        return estimates_frame(rows)

    def niche_items(self) -> np.ndarray:
        """A mask of the items that carry any of the least rated quarter of the tags."""
        tags = self.requirements.tags
        least_rated_first = np.argsort(self.train.item_counts @ tags, kind="stable")
        niche_tags = least_rated_first[: max(1, len(least_rated_first) // 4)]
        return tags[:, niche_tags].sum(axis=1) > 0

    def reasons(self) -> pd.DataFrame:
        """Each model's lists: their share of popular items, their diversity, and broken requirements."""
        head, vectors = short_head(self.train), tf_idf_vectors(self.train)
        rows = {}
        for name, outcome in self._outcomes(self.test).items():
            users, items = outcome.lists.index.to_numpy(), outcome.lists["item"].to_numpy()
            rows[name] = {
                "from the short head": ratio(users, head[items]),
                "diversity": _diversity(users, items, vectors),
                "constraint violations": ratio(users, self.requirements.breaks_requirement(users, items)),
            }
        return estimates_frame(rows)

    def _outcomes(self, test: Ratings, excluded: np.ndarray | None = None) -> dict[str, ModelOutcome]:
        def also_those_that_break(users: np.ndarray) -> np.ndarray:
            breaking = self.requirements.items_breaking_requirement(users)
            return breaking if excluded is None else breaking | excluded

        outcomes = {name: ModelOutcome(one, test, self.k, excluded) for name, one in self.fitted.items()}
        outcomes[FILTERED] = ModelOutcome(self.fitted["collaborative"], test, self.k, also_those_that_break)
        return outcomes


def _diversity(users: np.ndarray, items: np.ndarray, vectors: csr_array) -> Estimate:
    """One less the mean cosine between two items of the same list. `vectors` have unit length, or are 0."""
    rows, distinct_users = pd.factorize(users)
    lists = csr_array((np.ones(len(rows)), (rows, items)), (len(distinct_users), vectors.shape[0]))
    # The sum of the cosines between a list's items is |their sum|^2 less their own squared lengths.
    cosines = (lists @ vectors).power(2).sum(axis=1) - lists @ vectors.power(2).sum(axis=1)
    lengths = np.bincount(rows)
    pairs = lengths * (lengths - 1)
    return ratio(distinct_users, pairs - cosines, pairs)
