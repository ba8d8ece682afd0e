"""What a model's mathematics must provide: scores for codes, unclipped, with NaN for no opinion."""

from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import pandas as pd

from recutils.errors import NotApplicable
from recutils.threads import T, in_blocks


class Scorer:
    """Subclasses define `pairs`, `rows` or both, and whichever of the other methods they can offer."""

    # Whether to ask about users and items with no training ratings. Ids outside the data have code -1.
    scores_cold: ClassVar[bool] = False

    tile_users: ClassVar[int] = 0  # how many users suit `tiles`, if not as many as suit `rows`

    n_items: int  # set by `Model.fit`

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A score for each (user, item)."""
        distinct, row = np.unique(users, return_inverse=True)
        scores = np.empty(len(users))

        def fill(start: int, stop: int) -> None:
            here = np.flatnonzero((row >= start) & (row < stop))
            scores[here] = self.rows(distinct[start:stop])[row[here] - start, items[here]]

        self.in_user_blocks(fill, distinct)
        return scores

    def rows(self, users: np.ndarray) -> np.ndarray:
        """A new array of users by all items, which the caller may overwrite."""
        items = np.arange(self.n_items, dtype=np.int32)
        return self.pairs(users.repeat(len(items)), np.tile(items, len(users))).reshape(len(users), -1)

    def tiles(self, users: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """`rows` in runs of columns, each with its first item. Narrow tiles stay in the cache."""
        yield 0, self.rows(users)

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        """Scores of all items for a new person who gave these ratings (to items in ascending order)."""
        raise NotApplicable("This model cannot score a new person without a refit.")

    def similar(self, item: int) -> np.ndarray:
        """How like this item each item is."""
        raise NotApplicable("This model has no notion of similar items.")

    def explain(self, items: np.ndarray, ratings: np.ndarray, item: int, user: int) -> pd.DataFrame:
        """Why a person with these ratings gets this item: columns reason and weight. A new `user` is -1."""
        raise NotApplicable("Only the neighbourhood, content and knowledge-based models give reasons.")

    def spread(self, users: np.ndarray, items: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of a predictive interval for each (user, item)."""
        raise NotApplicable("This model gives no predictive interval. Use BayesianMF.")

    def in_user_blocks(self, work: Callable[[int, int], T], users: np.ndarray, block: int = 0) -> list[T]:
        """Run `work` on blocks of `users` whose rows of scores are small enough to stay in the cache."""
        block = block or int(np.clip(2**20 // self.n_items, 64, 512))
        if len(users) > block:
            self.rows(users[:1])  # builds whatever a scorer computes on first use, with every core
        return in_blocks(work, len(users), block, "scoring")
