"""What people who were not in the training set say of themselves, as rows of ratings."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.frames import as_frame, is_table
from recutils.data.ids import as_index, hash_ids, look_up
from recutils.data.ratings import Ratings
from recutils.errors import DataError, counted


class Newcomers(NamedTuple):
    """New people's ids, and their ratings (or their events' strengths) of the training set's items."""

    ids: pd.Index
    profiles: csr_array
    unknown_items: int = 0

    @property
    def hashes(self) -> np.ndarray:
        """What breaks ties in their lists."""
        return hash_ids(self.ids)


def is_many_people(given: Any) -> bool:
    """Whether this is a table of people, rather than what one person likes."""
    return isinstance(given, Ratings) or (is_table(given) and len(getattr(given, "shape", ())) == 2)


def newcomers(given: Any, train: Ratings) -> Newcomers:
    """Read one person's `{item: rating}` or list of liked items, or a table of many people."""
    frame = _as_rows(given)
    if frame.empty:
        return Newcomers(pd.Index([0]), csr_array((1, len(train.items)), dtype=np.float32))
    people = _as_events(frame) if train.is_events else _as_ratings(frame, train)

    codes = look_up(train.items, people.items)
    unknown = people.items[codes < 0]
    if len(unknown) == len(codes):
        raise DataError(f"Unknown items: {unknown[:5].tolist()}. The model knows none of those given.")
    if len(unknown):
        warnings.warn(f"Left out {counted(len(unknown), 'item')} that the model does not know.", stacklevel=3)
    cells = people.by_user.tocoo()
    known = codes[cells.col] >= 0
    shape = len(people.users), len(train.items)
    profiles = csr_array((cells.data[known], (cells.row[known], codes[cells.col[known]])), shape)
    return Newcomers(people.users, profiles, len(unknown))


def _as_rows(given: Any) -> pd.DataFrame:
    if isinstance(given, Ratings):
        return given.to_frame()
    if is_many_people(given):
        return as_frame(given)
    is_mapping = isinstance(given, Mapping | pd.Series)
    values = dict(given).values() if is_mapping else as_index(given)
    if any(map(pd.api.types.is_list_like, values)):
        raise DataError(
            "Give one person's ratings as {item: rating} or as a list of items, or many people's as a frame "
            "with the columns user, item and rating."
        )
    if is_mapping:
        return pd.DataFrame(list(given.items()), columns=["item", "rating"]).assign(user=0)
    return pd.DataFrame({"user": 0, "item": pd.Index(values).unique()})


def _as_events(frame: pd.DataFrame) -> Ratings:
    """For a model of events, a number beside an item is its count."""
    return Ratings.from_frame(frame if "count" in frame else frame.rename(columns={"rating": "count"}))


def _as_ratings(frame: pd.DataFrame, train: Ratings) -> Ratings:
    low, high = train.scale
    if "rating" not in frame:  # items alone are likes
        frame = Ratings.from_frame(frame).summed().to_frame().assign(rating=high)
    # An undeclared scale may go on a little beyond the ratings that were seen.
    slack = 0 if train.declared_scale else 2 * train.star
    values = pd.to_numeric(frame["rating"], errors="coerce")
    if (outside := (values < low - slack) | (values > high + slack)).any():
        raise DataError(
            f"The rating {values[outside].iloc[0]:g} is outside the scale {low:g} to {high:g} of the "
            "training ratings."
        )
    return Ratings.from_frame(frame, (low - slack, high + slack))
