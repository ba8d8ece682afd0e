"""Knowledge-based recommendation: hard constraints, then a weighted utility."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.attributes import Constraints, item_attributes, matching, meets
from recutils.data.ratings import Ratings
from recutils.models.base import Count, Model
from recutils.models.content import TagScorer
from recutils.models.scorer import Scorer
from recutils.models.similarity import profile_row, with_values


@dataclass(frozen=True)
class KnowledgeBased(Model):
    """Ranks the items that meet every requirement by the summed weights of the wishes they meet (Burke 2000).

    `require={"genres": "Comedy", "year": (1990, None)}` is never broken. `prefer={("genres", "Romance"): 2,
    "year": 1}` weighs a constraint, or a numeric column scaled to 0..1. With neither, requirements are
    simulated from each user's `examples` best-rated items: see `Simulated`.
    """

    predicts_ratings = False

    require: Constraints | None = None
    prefer: Mapping[Any, float] | None = None
    examples: Count = 5

    def scorer(self, ratings: Ratings) -> Scorer:
        if self.require or self.prefer:
            return Stated(item_attributes(ratings), self.require or {}, self.prefer or {})
        return Simulated(ratings, self.examples)


class Stated(Scorer):
    scores_cold = True

    def __init__(self, attributes: pd.DataFrame, require: Constraints, prefer: Mapping[Any, float]) -> None:
        parts = {}
        for wish, weight in prefer.items():
            if isinstance(wish, tuple):
                parts[f"{wish[0]}: {wish[1]}"] = weight * meets(attributes, *wish)
            elif wish in attributes.select_dtypes("number"):
                column = attributes[wish].astype(float)
                parts[wish] = (
                    weight * ((column - column.min()) / (column.max() - column.min())).fillna(0).to_numpy()
                )
            else:
                raise ValueError(f"A preference is a numeric column or a (column, value) pair, not {wish!r}.")
        self.parts, self.attributes, self.require = (
            pd.DataFrame(parts, range(len(attributes))),
            attributes,
            require,
        )
        self.utility = np.where(matching(attributes, require), self.parts.sum(axis=1), -np.inf)

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.append(self.utility, np.nan)[items]

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self.utility.copy()

    def explain(self, items: np.ndarray, ratings: np.ndarray, item: int, user: int) -> pd.DataFrame:
        parts = self.parts.iloc[item]
        reasons = dict(parts[parts != 0].items())
        for name, wanted in self.require.items():
            met = meets(self.attributes, name, wanted)[item]
            reasons[f"{'meets' if met else 'breaks'} {name}: {wanted}"] = 0.0 if met else -np.inf
        return pd.DataFrame(list(reasons.items()), columns=["reason", "weight"])


class Simulated(TagScorer):
    """Requirements read off a user's few best-rated items, since rating data states none.

    The user requires their examples' most frequent tag, and wishes for the others in proportion.
    Items without the required tag score under 0, so they come only after all that have it.
    """

    def __init__(self, ratings: Ratings, examples: int) -> None:
        super().__init__(ratings)
        self.examples = examples
        self.luck = np.random.default_rng(0).random(len(ratings.items))  # picks among equally rated items

    def _wishes(self, rated: csr_array) -> tuple[np.ndarray, np.ndarray]:
        """For each person, the weight of each tag (summing to 1, or NaN), and the required tag."""
        person = np.arange(rated.shape[0]).repeat(np.diff(rated.indptr))
        order = np.lexsort((self.luck[rated.indices], -rated.data, person))
        chosen = np.empty(rated.nnz, np.float32)
        chosen[order] = np.arange(rated.nnz) - rated.indptr[person] < self.examples
        counts = (with_values(rated, chosen) @ self.tags).toarray()
        totals = counts.sum(axis=1, keepdims=True)
        return counts / np.where(totals > 0, totals, np.nan), counts.argmax(axis=1)

    def _rows(self, rated: csr_array) -> np.ndarray:
        weights, required = self._wishes(rated)
        weights[np.arange(len(weights)), required] += 1
        rows = (self.tags @ weights.T).T - 1
        rows[np.isnan(weights[:, 0])] = np.nan
        return rows

    def explain(self, items: np.ndarray, ratings: np.ndarray, item: int, user: int) -> pd.DataFrame:
        (weights,), (required,) = self._wishes(profile_row(items, ratings, self.n_items))
        carried = self.tags[[item]].indices
        words = {tag: "required" if tag == required else "preferred" for tag in carried if weights[tag] > 0}
        reasons = {"{} {}: {}".format(word, *self.names[tag]): weights[tag] for tag, word in words.items()}
        if weights[required] > 0 and required not in carried:
            reasons["lacks the required {}: {}".format(*self.names[required])] = -1.0
        return pd.DataFrame(list(reasons.items()), columns=["reason", "weight"])
