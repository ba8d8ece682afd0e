"""Similarities between users or between items."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.models import overlap
from recutils.models.baselines import Baseline
from recutils.models.overlap import sparse
from recutils.threads import in_blocks

Similarity = Literal[
    "pearson", "spearman", "cosine", "vector", "pearson-profile", "centred-vector", "adjusted", "baseline"
]
Side = Literal["user", "item"]


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def profile_row(items: np.ndarray, ratings: np.ndarray, n_items: int) -> csr_array:
    return csr_array((ratings, items, np.array([0, len(items)], np.int32)), (1, n_items))


class Centring(NamedTuple):
    """Takes a term from each column, then a shrunken mean from each row (none if shrinkage is infinite)."""

    column_terms: np.ndarray
    shrinkage: float

    def __call__(self, rows: csr_array) -> tuple[csr_array, np.ndarray]:
        values, row_terms = overlap.centre_rows(sparse(rows), self.column_terms, float(self.shrinkage))
        return with_values(rows, values), row_terms


def centring(ratings: Ratings, side: Side, name: str) -> Centring:
    if name == "baseline":
        model = Baseline()
        biases = model.scorer(ratings)
        if side == "user":
            return Centring(ratings.mean + biases.item_terms[:-1], model.user_shrinkage)
        return Centring(biases.user_terms[:-1], model.item_shrinkage)
    if name == "adjusted":
        return Centring(ratings.item_means if side == "user" else ratings.user_means, np.inf)
    zeros = np.zeros(len(ratings.items if side == "user" else ratings.users))
    return Centring(zeros, 0 if name in ("mean", "pearson-profile", "centred-vector") else np.inf)


class Similarities:
    """Compares any profile with every user, or every item, of the ratings."""

    def __init__(self, ratings: Ratings, side: Side, kind: Similarity, shrinkage: float = 0) -> None:
        self.kind, self.centring = kind, centring(ratings, side, kind)
        own, other = (ratings.by_user, ratings.by_item)[:: 1 if side == "user" else -1]
        self.rows = self.prepared(own)
        self.columns = sparse(other if self.rows is own else self.rows.T.tocsr())
        squares = np.empty(0)
        if kind.endswith("vector"):
            squares = with_values(own, np.square(self.rows.data, dtype=np.float64)).sum(axis=1)
        self.measure = overlap.Measure(
            kind in ("pearson", "spearman"), squares, float(shrinkage), own.shape[0]
        )
        self.block = int(np.clip(2**24 // own.shape[0], 16, 128))

    def prepared(self, rows: csr_array) -> csr_array:
        """Ratings as the values that are compared."""
        if self.kind == "spearman":
            row = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
            return with_values(rows, pd.Series(rows.data).groupby(row).rank().to_numpy(np.float32, copy=True))
        return rows if self.kind in ("pearson", "cosine", "vector") else self.centring(rows)[0]

    def overlaps(self, queries: csr_array, selves: np.ndarray, floor: float = 0.0) -> tuple:
        """See `overlap.overlaps`. Queries are prepared rows; `selves` holds their codes, or -1."""
        return overlap.overlaps(sparse(queries), selves.astype(np.int64), self.columns, self.measure, floor)

    def row(self, query: csr_array, code: int) -> np.ndarray:
        """One query's similarity to all other rows: NaN where they share nothing."""
        _, others, weights, _, _ = self.overlaps(query, np.array([code]), -np.inf)
        row = np.full(self.measure.size, np.nan, np.float32)
        row[others] = weights
        return row

    def nearest(
        self, queries: csr_array, selves: np.ndarray, keep: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's positive neighbours, nearest first and at most `keep`, as CSR starts and sort keys."""

        def lists(start: int, stop: int) -> list[np.ndarray]:
            starts, others, weights, _, _ = self.overlaps(queries[start:stop], selves[start:stop])
            keys = np.split(overlap.sort_keys(weights, others), starts[1:-1])
            return [np.sort(row)[:keep].copy() for row in keys]

        found = [row for block in in_blocks(lists, len(selves), self.block, "neighbours") for row in block]
        return np.cumsum([0, *map(len, found)]), np.concatenate(found)


def grouped_by(queries: np.ndarray, targets: np.ndarray, size: int, work: Callable) -> np.ndarray:
    """`work(queries, targets)` on blocks of the pairs sorted by query, so each query is prepared once.

    Results come back in the pairs' own order, along their last axis.
    """
    order = np.argsort(queries.astype(np.int64) * len(queries) + np.arange(len(queries)))
    queries, targets = queries[order].astype(np.int32), targets[order].astype(np.int32)
    edges = np.append(np.flatnonzero(np.diff(queries, prepend=-1)), len(queries))

    def block(start: int, stop: int) -> np.ndarray:
        return work(queries[edges[start] : edges[stop]], targets[edges[start] : edges[stop]])

    # Each block clears a workspace of `size`, so larger data gets larger blocks.
    ordered = np.concatenate(in_blocks(block, len(edges) - 1, max(64, size // 128), "predicting"), axis=-1)
    results = np.empty_like(ordered)
    results[..., order] = ordered
    return results
