"""Nearest-neighbour models. Similarities are computed when asked for, one row at a time."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.errors import require_memory
from recutils.models import overlap
from recutils.models.base import Amount, Count, Model
from recutils.models.baselines import Baseline
from recutils.models.overlap import sparse
from recutils.models.scorer import Scorer
from recutils.models.similarity import (
    Centring,
    Side,
    Similarities,
    Similarity,
    centring,
    grouped_by,
    profile_row,
)

Centre = Literal["none", "mean", "baseline"]
Choice = Literal["raters", "first"]


@dataclass(frozen=True)
class UserKNN(Model):
    """r_ui = b_ui + sum_v d_uv (r_vi - b_vi) / sum_v d_uv  (Resnick et al. 1994).

    d = similarity * n / (n + shrinkage) for n co-rated items; only positive ones count. `centre` sets b.
    v runs over the k nearest of i's raters or, with `choose="first"`, those of u's k nearest who rated i.
    With fewer than k, the missing share of `caution` joins the denominator, so one stray rating counts less.
    """

    k: Count = 40
    similarity: Similarity = "centred-vector"
    centre: Centre = "mean"
    shrinkage: Amount = 0
    caution: Amount = 0.1
    choose: Choice = "raters"

    def scorer(self, ratings: Ratings) -> Scorer:
        return UserVotes(self, ratings)


@dataclass(frozen=True)
class ItemKNN(Model):
    """`UserKNN` with users and items exchanged (Sarwar et al. 2001; Koren 2008)."""

    k: Count = 40
    similarity: Similarity = "baseline"
    centre: Centre = "baseline"
    shrinkage: Amount = 100
    caution: Amount = 0.3
    choose: Choice = "raters"

    def scorer(self, ratings: Ratings) -> Scorer:
        return ItemVotes(self, ratings)


@dataclass(frozen=True)
class NNCosNgbr(ItemKNN):
    """`ItemKNN` with no denominator, for ranking (Cremonesi, Koren and Turrin 2010).

    The paper's formula is `centre="baseline", choose="raters"`; the defaults rank far better.
    """

    predicts_ratings = False

    similarity: Similarity = "vector"
    centre: Centre = "none"
    choose: Choice = "first"


class Votes(Scorer):
    """The part that is the same whether the rows compared are users or items."""

    side: ClassVar[Side]

    def __init__(self, model: UserKNN | ItemKNN, ratings: Ratings) -> None:
        self.model, self.ratings = model, ratings
        self.keep = model.k if model.choose == "first" else None
        # Without a centre there is nothing to be cautious toward.
        self.seats = int(model.k), model.caution / model.k if model.centre != "none" else 0.0
        self.similarities = Similarities(ratings, self.side, model.similarity, model.shrinkage)
        self.centring = centring(ratings, self.side, model.centre)
        own, other = (ratings.by_user, ratings.by_item)[:: 1 if self.side == "user" else -1]
        self.row_terms = self.centring(own)[1]
        # Deviations, listed by the item (or user) that they are votes on.
        self.voters = Centring(self.row_terms, np.inf)(other)[0]
        self.voters.data -= self.centring.column_terms.astype(np.float32).repeat(np.diff(other.indptr))

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        queries, targets = (users, items) if self.side == "user" else (items, users)
        among = self.similarities
        vote = partial(
            overlap.vote_on_pairs,
            *(sparse(among.rows), among.columns, among.measure, sparse(self.voters)),
            *(*self.seats, self.keep is not None),
        )
        votes = grouped_by(queries, targets, among.measure.size, vote)
        return self.row_terms[queries] + self.centring.column_terms[targets] + self._outcome(*votes)

    def _outcome(self, total: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """With no voters, a baseline is still an opinion; a mean is left to the fallback."""
        outcome = total / self._divisor(weights)
        return outcome if self.model.centre == "baseline" else np.where(weights > 0, outcome, np.nan)

    def _divisor(self, weights: np.ndarray) -> np.ndarray | float:
        return np.maximum(weights, 1e-30) if self.model.predicts_ratings else 1.0

    def _shares(self, nearness: np.ndarray, voters: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """What each voter adds to the score, from the similarity of every row (NaN for none)."""
        order, (k, seat) = np.argsort(-nearness, kind="stable")[: self.keep], self.seats
        order = order[nearness[order] > 0]
        weights = np.where(np.isin(voters, order[np.isin(order, voters)][:k]), nearness[voters], 0)
        return weights * deviations / self._divisor(weights.sum() + seat * (k - np.count_nonzero(weights)))


class UserVotes(Votes):
    side = "user"

    @cached_property
    def ballots(self) -> overlap.Sparse:
        return sparse(self.voters.T.tocsr())

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self._rows(self.ratings.by_user[users], users)

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self._rows(profile_row(items, ratings, self.n_items), np.array([-1]))[0]

    def _rows(self, profiles: csr_array, selves: np.ndarray) -> np.ndarray:
        lists = self.similarities.nearest(self.similarities.prepared(profiles), selves, self.keep)
        votes = overlap.vote_on_rows(*lists, self.ballots, *self.seats, self.n_items)
        return self.centring(profiles)[1][:, None] + self.centring.column_terms + self._outcome(*votes)

    def explain(self, items: np.ndarray, ratings: np.ndarray, item: int, user: int) -> pd.DataFrame:
        query = self.similarities.prepared(profile_row(items, ratings, self.n_items))
        voters, given = self.voters[[item]], self.ratings.by_item[[item]].data
        shares = self._shares(self.similarities.row(query, user), voters.indices, voters.data)
        # Neighbours are counted by the rating they gave, and never named.
        groups = pd.Series(shares)[shares != 0].groupby(given[shares != 0])
        reasons = [
            f"{count} of the most similar users rated it {value:g}" for value, count in groups.size().items()
        ]
        return pd.DataFrame({"reason": reasons, "weight": groups.sum().to_numpy()})


class ItemVotes(Votes):
    side = "item"

    @cached_property
    def lists(self) -> tuple[np.ndarray, np.ndarray]:
        pairs = min(
            np.sum(self.ratings.user_counts.astype(float) ** 2), self.n_items * (self.keep or self.n_items)
        )
        require_memory(16 * pairs, "Ranking with every neighbour of every item", 'choose="first"')
        return self.similarities.nearest(self.similarities.rows, np.arange(self.n_items), self.keep)

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self._rows(self.voters[users], self.centring.column_terms[users])

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return self._rows(*self._new_person(items, ratings))[0]

    def _new_person(self, items: np.ndarray, ratings: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """Their deviations, and their own term in b_ui."""
        term = 0.0
        if self.model.centre == "baseline":
            term = Baseline().user_term(ratings - self.row_terms[items], self.ratings.mean)
        return profile_row(items, ratings - self.row_terms[items] - term, self.n_items), np.array([term])

    def _rows(self, deviations: csr_array, user_terms: np.ndarray) -> np.ndarray:
        ballots = sparse(deviations.T.tocsr())
        votes = overlap.vote_on_rows(*self.lists, ballots, *self.seats, len(user_terms))
        return (self._outcome(*votes) + self.row_terms[:, None].astype(np.float32)).T + user_terms[:, None]

    def similar(self, item: int) -> np.ndarray:
        return self.similarities.row(self.similarities.rows[[item]], item)

    def explain(self, items: np.ndarray, ratings: np.ndarray, item: int, user: int) -> pd.DataFrame:
        shares = self._shares(self.similar(item), items, self._new_person(items, ratings)[0].data)
        titles = self.ratings.titles.iloc[items]
        reasons = [f"like {title}, rated {value:g}" for title, value in zip(titles, ratings, strict=True)]
        return pd.DataFrame({"reason": reasons, "weight": shares})[shares != 0]
