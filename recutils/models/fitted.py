"""Everything above a model's scores: ids, fallback, clipping, seen items, ties and top-N lists."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recutils.data.attributes import Constraints, item_attributes, matching
from recutils.data.ids import as_index, look_up
from recutils.data.ratings import Ratings
from recutils.errors import DataError, require_memory
from recutils.models.scorer import Scorer
from recutils.models.selection import NO_OPINION, best_of_rows, settle

_NEW_PERSON = np.array([-1], np.int32)


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    label: str
    train: Ratings
    scorer: Scorer
    predicts_ratings: bool

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """A rating inside the scale for each pair. With no opinion: the item's, user's or global mean."""
        return self.predict_codes(*self._pair_codes(users, items))[0]

    def predict_frame(self, users: Any, items: Any, interval: float | None = None) -> pd.DataFrame:
        """Columns user, item, prediction and fallback; with `interval=0.9`, also low and high."""
        users, items = _paired(users, items)
        codes = self._pair_codes(users, items)
        prediction, fallback = self.predict_codes(*codes)
        frame = pd.DataFrame({"user": users, "item": items, "prediction": prediction, "fallback": fallback})
        if interval is not None:
            if not 0 < interval < 1:
                raise ValueError(f"interval must lie between 0 and 1, not {interval}.")
            frame["low"], frame["high"] = np.clip(self.scorer.spread(*codes, interval), *self.train.scale)
        return frame

    def score(self, users: Any, items: Any) -> np.ndarray:
        """The model's own score for each pair: unclipped, and NaN where it has no opinion."""
        return self._score_codes(*self._pair_codes(users, items))

    def recommend(
        self, users: Any = None, n: int = 10, candidates: Any = None, where: Constraints | None = None
    ) -> pd.DataFrame:
        """The best `n` unseen items for each user (None: everyone), as user, item, rank and score.

        Items on which the model has no opinion come last, the most rated first.
        """
        ids = self.train.users[self.train.user_counts > 0] if users is None else as_index(users).unique()
        codes = look_up(self.train.users, ids)
        barred = self._barred(candidates, where)
        return self._list_frame(
            *self.top_codes(codes, n, (lambda _: barred) if barred.any() else None), codes, ids
        )

    def recommend_new(
        self, ratings: Mapping, n: int = 10, candidates: Any = None, where: Constraints | None = None
    ) -> pd.DataFrame:
        """Item, rank and score for a person who was not in the training data, from `{item: rating}`."""
        rated, values = self._profile(ratings)
        row = self._settled(self.scorer.fold_in(rated, values)[None], 0, _NEW_PERSON)
        row[0, rated] = row[0, self._barred(candidates, where)] = -np.inf
        return self._one_list(row, n)

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The `n` items most like this one, as item, rank and score."""
        code = self._known_items([item])
        row = np.array(self.scorer.similar(int(code[0])), np.float32)[None]
        row[0, code] = row[np.isnan(row)] = -np.inf
        return self._one_list(row, n)

    def explain(self, user: Any, item: Any, n: int = 5) -> pd.DataFrame:
        """The `n` weightiest reasons for an item's score. `user` is an id, or a new `{item: rating}`."""
        if isinstance(user, Mapping | pd.Series):
            code, profile = -1, self._profile(user)
        elif not pd.api.types.is_scalar(user):
            raise ValueError("explain takes one user's id, or a new person's {item: rating}.")
        else:
            code = int(look_up(self.train.users, user)[0])
            if code < 0:
                raise DataError(f"Unknown user {user!r}. For a new person, pass {{item: rating}}.")
            row = self.train.by_user[[code]]
            profile = row.indices, row.data
        reasons = self.scorer.explain(*profile, int(self._known_items([item])[0]), code)
        return reasons.sort_values("weight", key=abs, ascending=False, kind="stable", ignore_index=True)[:n]

    def predict_codes(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predictions for codes, and which of them are the fallback."""
        scores = self._score_codes(users, items) if self.predicts_ratings else np.full(len(users), np.nan)
        silent = ~np.isfinite(scores)
        if silent.any():
            scores[silent] = self._fallback(users[silent], items[silent])
        return np.clip(scores, *self.train.scale), silent

    def top_codes(self, users: np.ndarray, n: int, barred: Callable | None) -> tuple[np.ndarray, np.ndarray]:
        """Top items and scores (-inf past a list's end). `barred(users)` masks items, or users by items."""
        items, scores = self._empty_lists(len(users), n)

        def fill(start: int, stop: int) -> None:
            hidden = barred(users[start:stop]) if barred else None
            for first, tile in self._ranking_tiles(users[start:stop]):
                if hidden is not None:
                    np.copyto(tile, -np.inf, where=hidden[..., first : first + tile.shape[1]])
                best_of_rows(tile, first, self._precedence, items[start:stop], scores[start:stop])

        self.scorer.in_user_blocks(fill, users, self.scorer.tile_users)
        return items, scores

    def ranking_rows(self, users: np.ndarray) -> np.ndarray:
        """Scores that order all items for these user codes, with -inf for seen items."""
        return np.hstack([tile for _, tile in self._ranking_tiles(users)])

    def _ranking_tiles(self, users: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        asked = self._asked(users, self.train.user_counts)
        # Someone known stands in for those whom the scorer cannot be asked about, and is then blanked.
        for first, tile in self.scorer.tiles(
            users if asked.all() else np.where(asked, users, self.train.user[0])
        ):
            yield first, self._settled(tile, first, users, ~asked)

    def _asked(self, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self.scorer.scores_cold | ((codes >= 0) & (counts[codes] > 0))

    def _score_codes(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        asked = self._asked(users, self.train.user_counts) & self._asked(items, self.train.item_counts)
        scores = np.full(len(users), np.nan)
        if asked.any():
            scores[asked] = self.scorer.pairs(users[asked], items[asked])
        return scores

    def _fallback(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        of_item = np.append(self.train.item_means, np.nan)[items]
        of_user = np.append(self.train.user_means, np.nan)[users]
        return np.nan_to_num(np.where(np.isnan(of_item), of_user, of_item), nan=self.train.mean)

    def _settled(self, tile: np.ndarray, first: int, users: np.ndarray, blank: Any = slice(0)) -> np.ndarray:
        tile, seen = np.require(tile, np.float32, ["C", "W"]), self.train.by_user
        tile[blank] = np.nan
        settle(tile, first, self._cold, self._last_resort, users, seen.indptr, seen.indices)
        return tile

    @cached_property
    def _cold(self) -> np.ndarray:
        return (self.train.item_counts == 0) & (not self.scorer.scores_cold)

    @cached_property
    def _last_resort(self) -> np.ndarray:
        return (NO_OPINION * 1e7 / (1.0 + self.train.item_counts).clip(max=1e7)).astype(np.float32)

    @cached_property
    def _precedence(self) -> np.ndarray:
        # A fixed shuffle breaks ties, because the order of ids often follows age or popularity.
        return np.random.default_rng(0).permutation(len(self.train.items))

    def _pair_codes(self, users: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        users, items = _paired(users, items)
        return look_up(self.train.users, users), look_up(self.train.items, items)

    def _known_items(self, items: Any) -> np.ndarray:
        codes = look_up(self.train.items, items)
        if (codes < 0).any():
            raise DataError(f"Unknown items: {as_index(items)[codes < 0][:5].tolist()}.")
        return codes

    def _profile(self, ratings: Mapping | pd.Series) -> tuple[np.ndarray, np.ndarray]:
        frame = pd.DataFrame(list(ratings.items()), columns=["item", "rating"]).assign(user=0)
        person = Ratings.from_frame(frame, self.train.declared_scale)
        codes = self._known_items(person.items[person.item])
        return np.sort(codes), person.value[np.argsort(codes)].astype(np.float32)

    def _barred(self, candidates: Any, where: Constraints | None) -> np.ndarray:
        allowed = np.full(len(self.train.items), candidates is None)
        if candidates is not None:
            allowed[self._known_items(candidates)] = True
        return ~(matching(item_attributes(self.train), where, allowed) if where else allowed)

    def _empty_lists(self, count: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n must be a whole number from 1, not {n!r}.")
        shape = count, min(n, len(self.train.items))
        require_memory(64 * shape[0] * shape[1], f"Listing {n:,} items for {count:,} users", "a smaller n")
        return np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32)

    def _one_list(self, row: np.ndarray, n: int) -> pd.DataFrame:
        items, scores = self._empty_lists(1, n)
        best_of_rows(row, 0, self._precedence, items, scores)
        return self._list_frame(items, scores, _NEW_PERSON, pd.Index([0])).drop(columns="user")

    def _list_frame(
        self, items: np.ndarray, top: np.ndarray, users: np.ndarray, ids: pd.Index
    ) -> pd.DataFrame:
        listed = top > -np.inf
        silent = listed & (top <= NO_OPINION)
        if silent.any():  # these show the fallback rating, held down so that scores never rise along a list
            top[silent] = self._fallback(users[np.nonzero(silent)[0]], items[silent])
            top = np.minimum.accumulate(top, axis=1)
        row, place = np.nonzero(listed)
        columns = {"user": ids[row], "item": self.train.items[items[listed]], "rank": place + 1}
        frame = pd.DataFrame({**columns, "score": top[listed].astype(np.float64)}, copy=False)
        frame.attrs["fallback"] = int(silent.sum())
        return frame

    def __repr__(self) -> str:
        return f"{self.label}, fitted on {repr(self.train).splitlines()[0]}"


def _paired(users: Any, items: Any) -> tuple[pd.Index, pd.Index]:
    """Ids as two indexes of one length. A single id goes with each id of the other side."""
    left, right = as_index(users), as_index(items)
    left = left.repeat(len(right)) if pd.api.types.is_scalar(users) else left
    right = right.repeat(len(left)) if pd.api.types.is_scalar(items) else right
    if len(left) != len(right):
        raise ValueError(f"Users and items come in pairs, but there are {len(left):,} and {len(right):,}.")
    return left, right
