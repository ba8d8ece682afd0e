"""Study 5's comparison of collaborative, content-based and knowledge-based recommenders."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.data.splits import Split, hold_out, shuffled_places
from recutils.errors import NotApplicable
from recutils.evaluation.intervals import Estimate, ratio
from recutils.evaluation.metrics import list_metrics, list_rows
from recutils.evaluation.scoring import estimates_frame, places, relevant, top_lists
from recutils.evaluation.topn import short_head
from recutils.models.base import Model
from recutils.models.baselines import TopPop
from recutils.models.content import ContentBased, Profiles
from recutils.models.descent import BiasedMF
from recutils.models.knowledge import KnowledgeBased, Simulated
from recutils.models.neighbours import ItemKNN, UserKNN
from recutils.models.slope_one import SlopeOne

COLLABORATIVE: dict[str, Model] = {
    "SVD": BiasedMF(),
    "item-based": ItemKNN(),
    "user-based": UserKNN(),
    "Slope One": SlopeOne(),
    "plain kNN": UserKNN(similarity="cosine", centre="none"),
}
FILTERED = "collaborative, filtered"


def three_approaches(collaborative: Model) -> dict[str, Model]:
    """With TopPop, as the bar that any recommender should clear."""
    others = {"content-based": ContentBased(), "knowledge-based": KnowledgeBased(), "TopPop": TopPop()}
    return {"collaborative": collaborative, **others}


class Contest:
    """Models fitted on one split. `FILTERED` is the collaborative one held to each user's requirement."""

    def __init__(self, models: dict[str, Model], split: Split, k: int) -> None:
        self.models, self.k, (self.train, self.test) = models, k, split
        self.requirements = cast(Simulated, KnowledgeBased().fit(self.train).scorer)
        self.fitted = {name: model.fit(self.train) for name, model in models.items()}

    def _each(self, work: Callable, shelf: np.ndarray | None = None) -> dict[str, pd.DataFrame]:
        """`work(fitted, barred=...)` for every approach, with only the `shelf` on offer."""
        off = np.zeros(len(self.train.items), bool) if shelf is None else ~shelf
        results = {name: work(one, barred=lambda _: off) for name, one in self.fitted.items()}
        filtered = work(self.fitted["collaborative"], barred=lambda users: off | self._breaking(users))
        return {**results, FILTERED: filtered}

    def _breaking(self, users: np.ndarray) -> np.ndarray:
        return self.requirements.rows(users) < 0

    def _breaks(self, pairs: pd.DataFrame) -> np.ndarray:
        return self.requirements.pairs(pairs["user"].to_numpy(), pairs["item"].to_numpy()) < 0

    @cached_property
    def truth(self) -> pd.DataFrame:
        return relevant(self.train, self.test)

    @cached_property
    def places(self) -> dict[str, pd.DataFrame]:
        return self._each(partial(places, truth=self.truth))

    def precision(self, counted: np.ndarray | None = None) -> dict[str, Estimate]:
        """Precision@k, counting only some rows of the truth as relevant."""
        return self._precision(self.places, self.truth if counted is None else self.truth[counted])

    def precision_on_shelf(self, shelf: np.ndarray) -> dict[str, Estimate]:
        """Precision@k when only the items of this mask are on offer."""
        truth = relevant(self.train, self.test.subset(shelf[self.test.item]))
        return self._precision(self._each(partial(places, truth=truth), shelf), truth)

    def _precision(self, ranked: dict[str, pd.DataFrame], truth: pd.DataFrame) -> dict[str, Estimate]:
        return {
            name: list_metrics(list_rows(one, truth, self.k))["precision"] for name, one in ranked.items()
        }

    def conditions(self, ratings: Ratings, few: int = 3, seed: int = 0) -> pd.DataFrame:
        """Precision@k of each approach (columns) under five conditions (rows)."""
        rng = np.random.default_rng(seed)
        counts, tested = self.train.user_counts, self.truth["user"]
        new_users = (rng.random(len(ratings.users)) < 0.25)[ratings.user] & (
            shuffled_places(ratings, rng) >= few
        )
        new_items = rng.random(len(ratings.items)) < 0.1

        def without(held: np.ndarray) -> Contest:
            return Contest(self.models, hold_out(ratings, held), self.k)

        conditions: dict[str, Callable[[], dict[str, Estimate]]] = {
            "dense data": lambda: self.precision(
                counts[tested] >= np.quantile(counts[tested.unique()], 0.75)
            ),
            "cold-start user": lambda: without(new_users).precision(),
            "cold-start item": lambda: without(new_items[ratings.item]).precision_on_shelf(new_items),
            "niche categories": lambda: self.precision_on_shelf(self._niche()),
            "explicit constraints": lambda: self.precision(~self._breaks(self.truth)),
        }
        rows: dict[str, dict[str, Estimate]] = {name: {} for name in conditions}
        for name, measure in conditions.items():
            try:
                rows[name] = measure()
            except NotApplicable as reason:
                warnings.warn(f"Skipped {name}: {reason}", stacklevel=2)
        return estimates_frame(rows)

    def _niche(self) -> np.ndarray:
        """The items that carry any of the least rated quarter of the tags."""
        tags = self.requirements.tags
        rarest = np.argsort(self.train.item_counts @ tags, kind="stable")[: max(1, tags.shape[1] // 4)]
        return tags[:, rarest].sum(axis=1) > 0

    def reasons(self) -> pd.DataFrame:
        """Each approach's lists: their share of popular items, their variety, and broken constraints."""
        head, vectors = short_head(self.train), Profiles(self.train).vectors
        rows = {}
        for name, lists in self._each(partial(top_lists, users=self.truth["user"], k=self.k)).items():
            row, users = pd.factorize(lists["user"])
            members = csr_array((np.ones(len(lists)), (row, lists["item"])), (len(users), len(head)))
            # The sum of the cosines between a list's items is |their sum|^2 less their own squares.
            alike = (members @ vectors).power(2).sum(axis=1) - members @ vectors.power(2).sum(axis=1)
            pairs = np.bincount(row) * (np.bincount(row) - 1)
            rows[name] = {
                "from the short head": ratio(lists["user"], head[lists["item"]]),
                "diversity": ratio(users, pairs - alike, pairs),
                "constraint violations": ratio(lists["user"], self._breaks(lists)),
            }
        return estimates_frame(rows)
