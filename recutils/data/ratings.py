"""The rating table that every model, split and study works on."""

import hashlib
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.ids import encode, look_up
from recutils.errors import DataError


@dataclass(frozen=True)
class Source:
    """Where ratings came from. `notes` say what was read and left out; they quote nobody's ratings."""

    name: str = "ratings"
    published: bool = False  # the whole of a published data set, so published figures can be compared
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """One row a rating: `user` and `item` hold codes into `users` and `items`, the caller's own ids.

    A subset keeps every id, so a code means the same in a training set and its test set.
    """

    users: pd.Index
    items: pd.Index
    user: np.ndarray  # int32
    item: np.ndarray  # int32
    value: np.ndarray  # float64
    time: np.ndarray | None = None
    declared_scale: tuple[float, float] | None = None
    item_attributes: pd.DataFrame | None = None  # one row for each of `items`
    user_attributes: pd.DataFrame | None = None
    source: Source = Source()
    threshold: float | None = None  # sets `liked`

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, scale: tuple[float, float] | None = None, source: Source | None = None
    ) -> Self:
        """Read the columns user, item, rating and (optionally) timestamp by name.

        Blank ratings are left out. Of repeated pairs the latest is kept, by time and then by row.
        """
        if missing := [name for name in ("user", "item", "rating") if name not in frame]:
            raise DataError(f"The frame has no column {missing[0]!r}; its columns are {list(frame.columns)}.")
        value = _checked_values(frame["rating"], scale)
        rated = ~np.isnan(value)
        if not rated.any():
            raise DataError("There are no ratings.")
        if not rated.all():
            frame, value = frame[rated], value[rated]
        user, users = encode(frame["user"], "user")
        item, items = encode(frame["item"], "item")
        time = _checked_times(frame["timestamp"]) if "timestamp" in frame else None
        ratings = cls(users, items, user, item, value, time, scale, source=source or Source())
        if not rated.all():
            ratings = ratings._warned(f"Left out {np.sum(~rated):,} blank ratings.")
        return ratings.without_repeats()

    def without_repeats(self) -> Self:
        repeats = len(self) - self.by_user.nnz
        if repeats == 0:
            return self
        order = np.arange(len(self))
        if self.time is not None:
            order = pd.Series(self.time).sort_values(kind="stable", na_position="first").index.to_numpy()
        pair = self.user.astype(np.int64) * len(self.items) + self.item
        latest = np.sort(order[~pd.Index(pair[order]).duplicated(keep="last")])
        return self.subset(latest)._warned(
            f"Left out {repeats:,} repeated ratings of the same user and item; the latest of each is kept."
        )

    def to_frame(self) -> pd.DataFrame:
        columns = {"user": self.users[self.user], "item": self.items[self.item], "rating": self.value}
        return pd.DataFrame(columns if self.time is None else {**columns, "timestamp": self.time})

    def subset(self, rows: np.ndarray) -> Self:
        """The ratings at these row numbers, or where this mask is true."""
        time = None if self.time is None else self.time[rows]
        return replace(self, user=self.user[rows], item=self.item[rows], value=self.value[rows], time=time)

    def compacted(self) -> Self:
        """Without the ids that have no rating here. Codes change, so compact before splitting."""
        users, items = self.user_counts > 0, self.item_counts > 0
        return replace(
            self,
            users=self.users[users],
            items=self.items[items],
            user=(np.cumsum(users, dtype=np.int32) - 1)[self.user],
            item=(np.cumsum(items, dtype=np.int32) - 1)[self.item],
            user_attributes=None if self.user_attributes is None else self.user_attributes[users],
            item_attributes=None if self.item_attributes is None else self.item_attributes[items],
        )

    def with_values(self, value: np.ndarray) -> Self:
        """The same pairs and scale with other values, which may lie outside the scale (as noisy ones do)."""
        return replace(self, value=np.array(value, np.float64), declared_scale=self.scale)

    def with_items(self, attributes: pd.DataFrame, unrated: bool = False) -> Self:
        """Attach item attributes, keyed by an `item` column or else the index.

        With `unrated`, items that nobody rated join the catalogue, for content models to recommend.
        """
        attributes = attributes.set_index("item") if "item" in attributes else attributes
        items = self.items
        if unrated:
            items = items.append(attributes.index[look_up(items, attributes.index) < 0]).rename("item")
        return replace(self, items=items, item_attributes=_aligned(attributes, items))

    def with_users(self, attributes: pd.DataFrame) -> Self:
        """Attach user attributes, keyed by a `user` column or else the index."""
        attributes = attributes.set_index("user") if "user" in attributes else attributes
        return replace(self, user_attributes=_aligned(attributes, self.users))

    def noted(self, *notes: str) -> Self:
        return replace(self, source=replace(self.source, notes=(*self.source.notes, *notes)))

    def _warned(self, note: str) -> Self:
        warnings.warn(note, stacklevel=3)
        return self.noted(note)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The declared scale, or else the range of these ratings (never of held-out ones)."""
        return self.declared_scale or (float(self.value.min()), float(self.value.max()))

    @property
    def star(self) -> float:
        """A quarter of the scale: one star on 1 to 5. Settings in this unit carry over to any scale."""
        return (self.scale[1] - self.scale[0]) / 4 or 1.0

    @cached_property
    def liked(self) -> float:
        """Ratings from here up are relevant: the top quarter of the scale, so 4 on 1 to 5.

        An undeclared scale may end at an outlier, so there the top tenth of the ratings always count.
        """
        if self.threshold is not None:
            return self.threshold
        quarter = self.scale[1] - self.star
        return quarter if self.declared_scale else min(quarter, self.top_tenth)

    @cached_property
    def top_tenth(self) -> float:
        """Where the best tenth of the ratings begins; never at the lowest rating, unless all are alike."""
        tenth, higher = np.quantile(self.value, 0.9, method="higher"), self.value > self.value.min()
        return float(max(tenth, self.value[higher].min()) if higher.any() else tenth)

    @cached_property
    def by_user(self) -> csr_array:
        """Users by items in float32, with sorted rows. A stored 0 is a rating."""
        return csr_array((self.value.astype(np.float32), (self.user, self.item)), shape=self.shape)

    @cached_property
    def by_item(self) -> csr_array:
        return self.by_user.T.tocsr()

    @cached_property
    def mean(self) -> float:
        return float(self.value.mean())

    @cached_property
    def user_counts(self) -> np.ndarray:
        return np.bincount(self.user, minlength=len(self.users))

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.item, minlength=len(self.items))

    @cached_property
    def user_means(self) -> np.ndarray:
        """NaN for a user with no ratings."""
        return _means(self.user, self.value, self.user_counts)

    @cached_property
    def item_means(self) -> np.ndarray:
        return _means(self.item, self.value, self.item_counts)

    @property
    def titles(self) -> pd.Series:
        """Each item's title, or its id where it has none."""
        ids = self.items.to_series().astype(str)
        if self.item_attributes is None or "title" not in self.item_attributes:
            return ids
        return self.item_attributes["title"].fillna(ids).astype(str)

    def fingerprint(self) -> str:
        """A SHA-256 of the ids and ratings, whatever the order of the rows."""
        digest = hashlib.sha256("\0".join(map(str, [*self.users, *self.items])).encode())
        for part in (self.by_user.indptr, self.by_user.indices, self.by_user.data):
            digest.update(part.tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        return "\n".join([f"{self.source.name}: {self._size()}", *self.source.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.source.notes)
        head = f"<b>{escape(self.source.name)}</b>: {self._size()}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{head}<ul>{notes}</ul></div>'

    def _size(self) -> str:
        if len(self) == 0:
            return "no ratings"
        users, items = np.count_nonzero(self.user_counts), np.count_nonzero(self.item_counts)
        # Rounded, since the ends of an undeclared scale are two people's own ratings.
        low, high = (float(f"{end:.3g}") for end in self.scale)
        about = "" if (low, high) == tuple(self.scale) else "about "
        return f"{len(self):,} ratings from {about}{low:g} to {high:g}, by {users:,} users of {items:,} items"


def as_ratings(data: Ratings | pd.DataFrame) -> Ratings:
    return Ratings.from_frame(data) if isinstance(data, pd.DataFrame) else data


def _means(codes: np.ndarray, value: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.bincount(codes, value, len(counts)) / np.where(counts > 0, counts, np.nan)


def _checked_values(cells: pd.Series, scale: tuple[float, float] | None) -> np.ndarray:
    value = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, copy=True, na_value=np.nan)
    faults: dict[str, Any] = {"is not a finite number": cells.notna().to_numpy() & ~np.isfinite(value)}
    if scale:
        faults[f"is outside the scale {scale[0]:g} to {scale[1]:g}"] = (value < scale[0]) | (value > scale[1])
    for fault, rows in faults.items():
        if rows.any():
            row = int(rows.argmax())
            raise DataError(f"The rating '{cells.iloc[row]}' in row {cells.index[row]} {fault}.")
    return value


def _checked_times(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_dtype(cells):
        return cells.to_numpy(copy=True)
    try:
        return pd.to_datetime(cells, format="ISO8601", utc=True).dt.tz_localize(None).to_numpy()
    except ValueError as error:
        raise DataError("Timestamps must be numbers, datetimes or ISO dates such as 2024-02-01.") from error


def _aligned(attributes: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    if attributes.index.has_duplicates:
        twice = attributes.index[attributes.index.duplicated()][0]
        raise DataError(f"The attributes list {ids.name} '{twice}' more than once.")
    rows = look_up(attributes.index, ids)
    if (rows < 0).all():
        raise DataError(f"No {ids.name} id in the attributes occurs in the ratings.")
    return attributes.reset_index(drop=True).reindex(rows).set_axis(ids)
