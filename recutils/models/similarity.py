"""Similarities between users or between items, and the centring of ratings that they start from.

The things compared are called rows. For users the columns are items, and for items they are users.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.matrices import row_of_each_value, with_values
from recutils.data.ratings import Ratings
from recutils.kernels.centring import centre_rows
from recutils.kernels.co_rated import CoRated, Measure, co_rated_rows
from recutils.kernels.neighbour_votes import NeighbourLists
from recutils.kernels.sort_keys import pack_keys
from recutils.kernels.sparse import sparse
from recutils.models.baselines import Baseline
from recutils.threads import in_blocks

Side = Literal["user", "item"]
Centre = Literal["none", "mean", "baseline"]
Similarity = Literal[
    "pearson", "spearman", "cosine", "vector", "pearson-profile", "centred-vector", "adjusted", "baseline"
]

# What these similarities subtract from the ratings before comparing them. The others subtract nothing.
_CENTRE_OF: dict[Similarity, Centre | Literal["column-mean"]] = {
    "pearson-profile": "mean",
    "centred-vector": "mean",
    "adjusted": "column-mean",
    "baseline": "baseline",
}


class Centring(NamedTuple):
    """Subtracts a term from each column of a matrix, and then a shrunken mean from each row.

    Attributes:
        column_terms: What to subtract from the values in each column.
        shrinkage: Added to a row's count when taking its mean. If it is infinite, the row terms are 0.
    """

    column_terms: np.ndarray
    shrinkage: float

    def __call__(self, rows: csr_array) -> tuple[csr_array, np.ndarray]:
        """The centred matrix, and the term that was subtracted from each row."""
        values, row_terms = centre_rows(sparse(rows), self.column_terms, float(self.shrinkage))
        return with_values(rows, values), row_terms


def fit_centring(ratings: Ratings, side: Side, centre: Centre | Literal["column-mean"]) -> Centring:
    """The centring that subtracts nothing, the row's mean, `Baseline`'s prediction or the column's mean."""
    if centre == "baseline":
        model = Baseline()
        baseline = model.scorer(ratings)
        if side == "user":
            return Centring(ratings.mean + baseline.item_terms, model.user_shrinkage)
        return Centring(baseline.user_terms, model.item_shrinkage)
    if centre == "column-mean":
        return Centring(ratings.item_means if side == "user" else ratings.user_means, np.inf)
    n_columns = len(ratings.items if side == "user" else ratings.users)
    return Centring(np.zeros(n_columns), 0 if centre == "mean" else np.inf)


def rows_and_columns(ratings: Ratings, side: Side) -> tuple[csr_array, csr_array]:
    """The rating matrix with this side as its rows, and its transpose."""
    if side == "user":
        return ratings.by_user, ratings.by_item
    return ratings.by_item, ratings.by_user


class Similarities:
    """Compares queries with every user, or with every item, on demand. It holds no square array.

    A query is a row that has been through `prepare`. Its own code is its row number in the ratings, or -1
    if it is new; no query is compared with itself. docs/models.md describes each kind of similarity.

    Attributes:
        rows: Every user's (or item's) prepared row.
        columns: The transpose of `rows`, as the kernels take it.
        measure: How the kernels turn co-rated sums into this kind of similarity.
    """

    def __init__(self, ratings: Ratings, side: Side, kind: Similarity, shrinkage: float = 0) -> None:
        self.kind = kind
        self.centring = fit_centring(ratings, side, _CENTRE_OF[kind]) if kind in _CENTRE_OF else None
        raw_rows, raw_columns = rows_and_columns(ratings, side)
        self.rows = self.prepare(raw_rows)
        self.columns = sparse(raw_columns if self.rows is raw_rows else self.rows.T.tocsr())

        squared_lengths = np.empty(0)
        if kind in ("vector", "centred-vector"):
            squares = np.square(self.rows.data, dtype=np.float64)
            squared_lengths = with_values(self.rows, squares).sum(axis=1)
        self.measure = Measure(
            pearson=kind in ("pearson", "spearman"),
            squared_lengths=squared_lengths,
            shrinkage=float(shrinkage),
            n_rows=self.rows.shape[0],
        )

    def prepare(self, rows: csr_array) -> csr_array:
        """Turn rows of ratings into the values that are compared: ranks, deviations or the ratings."""
        if self.kind == "spearman":
            ranks = pd.Series(rows.data).groupby(row_of_each_value(rows)).rank()
            return with_values(rows, ranks.to_numpy(np.float32, copy=True))
        if self.centring is None:
            return rows
        deviations, _ = self.centring(rows)
        return deviations

    def co_rated(self, queries: csr_array, own_codes: np.ndarray, threshold: float = -np.inf) -> CoRated:
        """For each query, the rows that share a column with it and have a similarity above `threshold`."""
        own_codes = own_codes.astype(np.int64)
        return co_rated_rows(sparse(queries), own_codes, self.columns, self.measure, float(threshold))

    def to_every_row(self, query: csr_array, own_code: int) -> np.ndarray:
        """One query's similarity to every row: NaN for itself, and where they share no column."""
        found = self.co_rated(query, np.array([own_code]))
        similarities = np.full(self.measure.n_rows, np.nan, np.float32)
        similarities[found.others] = found.similarities
        return similarities

    def nearest(self, queries: csr_array, own_codes: np.ndarray, most: int | None) -> NeighbourLists:
        """Each query's neighbours of positive similarity, nearest first: the first `most`, or else all."""

        def sorted_keys(start: int, stop: int) -> list[np.ndarray]:
            found = self.co_rated(queries[start:stop], own_codes[start:stop], threshold=0)
            keys = pack_keys(found.similarities, found.others)
            # The copy lets go of the keys that are cut off.
            return [np.sort(one)[:most].copy() for one in np.split(keys, found.starts[1:-1])]

        # A block may hold a similarity for each query and row, so more rows mean fewer queries at a time.
        queries_per_block = int(np.clip(2**24 // self.measure.n_rows, 16, 128))
        blocks = in_blocks(sorted_keys, len(own_codes), queries_per_block, "neighbours")
        lists = [keys for block in blocks for keys in block]
        starts = np.cumsum([0] + [len(keys) for keys in lists])
        return NeighbourLists(starts, np.concatenate(lists))
