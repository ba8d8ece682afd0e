"""Rows of scores as top-N lists and as ranks.

One order serves both: a higher score comes first, and of equal scores the lower `tie_key`.
"""

import numpy as np

from recutils.kernels.sparse import Sparse
from recutils.threads import kernel

_CHUNK = 32
_LOWEST = np.float32(-3e38)  # just above -inf


@kernel
def tie_key(user_hash: np.uint64, item_hash: np.uint64) -> np.uint64:
    """An item's position in a user's own fixed shuffle. The product wraps around, which scrambles it."""
    return (user_hash | np.uint64(1)) * item_hash


@kernel
def mask_tile(
    scores: np.ndarray, first: int, cold: np.ndarray, fallback: np.ndarray, seen: Sparse, rows: np.ndarray
) -> None:
    """Prepare a tile that begins at item `first` for ranking, in place.

    NaN scores and `cold` items get the item's `fallback` score. Seen items get -inf: `rows` gives the row
    of `seen` for each row of the tile, or -1.
    """
    width = scores.shape[1]
    cold = cold[first : first + width]
    fallback = fallback[first : first + width]
    for row in range(len(scores)):
        line = scores[row]
        for column in range(width):
            score, instead = line[column], fallback[column]
            line[column] = instead if (score != score) | cold[column] else score
        if rows[row] >= 0:
            for item in seen.index[seen.starts[rows[row]] : seen.starts[rows[row] + 1]]:
                if first <= item < first + width:
                    line[item - first] = -np.inf


@kernel
def merge_top(
    scores: np.ndarray,
    items: np.ndarray,
    user_hashes: np.ndarray,
    item_hashes: np.ndarray,
    top_items: np.ndarray,
    top_scores: np.ndarray,
) -> None:
    """Merge a tile, whose columns are `items`, into each row's best so far.

    A row of `top_items` and `top_scores` is a heap with its worst entry first. Empty entries score -inf.
    """
    size = top_items.shape[1]
    for row in range(len(scores)):
        line, best, chosen, user_hash = scores[row], top_scores[row], top_items[row], user_hashes[row]
        threshold = max(best[0], _LOWEST)
        for start in range(0, len(line), _CHUNK):
            if start + _CHUNK <= len(line):  # one vector comparison rules out most chunks
                any_reaches = False
                for step in range(_CHUNK):
                    any_reaches |= line[np.uintp(start + step)] >= threshold
                if not any_reaches:
                    continue
            for column in range(np.uintp(start), np.uintp(min(start + _CHUNK, len(line)))):
                score, item = line[column], items[column]
                if score >= threshold and _is_worse(best[0], chosen[0], score, item, user_hash, item_hashes):
                    _replace_worst(best, chosen, size, score, item, user_hash, item_hashes)
                    threshold = max(best[0], _LOWEST)


@kernel
def sort_top(
    user_hashes: np.ndarray, item_hashes: np.ndarray, top_items: np.ndarray, top_scores: np.ndarray
) -> None:
    """Turn each of `merge_top`'s heaps into a list with the best first."""
    for row in range(len(top_items)):
        best, chosen = top_scores[row], top_items[row]
        for end in range(len(best) - 1, 0, -1):
            score, item = best[end], chosen[end]
            best[end], chosen[end] = best[0], chosen[0]
            _replace_worst(best, chosen, end, score, item, user_hashes[row], item_hashes)


@kernel
def _is_worse(
    score: float,
    item: int,
    other_score: float,
    other_item: int,
    user_hash: np.uint64,
    item_hashes: np.ndarray,
) -> bool:
    if score != other_score:
        return score < other_score
    return tie_key(user_hash, item_hashes[item]) > tie_key(user_hash, item_hashes[other_item])


@kernel
def _replace_worst(
    scores: np.ndarray,
    items: np.ndarray,
    size: int,
    score: float,
    item: int,
    user_hash: np.uint64,
    item_hashes: np.ndarray,
) -> None:
    """Put an entry in place of the first of a heap of `size`, and sift it down."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        other = min(child + 1, size - 1)
        if _is_worse(scores[other], items[other], scores[child], items[child], user_hash, item_hashes):
            child = other
        if not _is_worse(scores[child], items[child], score, item, user_hash, item_hashes):
            break
        scores[at], items[at] = scores[child], items[child]
        at = child
    scores[at], items[at] = score, item


@kernel
def rank_columns(
    scores: np.ndarray,
    user_hashes: np.ndarray,
    column_hashes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    negatives: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each (row, column): its rank in the whole row, its rank among its `negatives`, and its score.

    Ranks start at 1. A column or a negative of -1 is absent. An absent column, or one that scores -inf,
    has rank inf.
    """
    ranks = np.full(len(rows), np.inf)
    sampled_ranks = np.full(len(rows), np.inf)
    own_scores = np.full(len(rows), -np.inf, np.float32)
    for case in range(len(rows)):
        line, user_hash, column = scores[rows[case]], user_hashes[rows[case]], columns[case]
        if column < 0 or line[column] == -np.inf:
            continue
        score = own_scores[case] = line[column]
        key = tie_key(user_hash, column_hashes[column])

        ahead, equal = 0, 0
        for other in range(len(line)):
            ahead += line[other] > score
            equal += line[other] == score
        if equal > 1:  # kept apart from the loop above, so that the usual case needs no keys
            for other in range(len(line)):
                ahead += (line[other] == score) & (tie_key(user_hash, column_hashes[other]) < key)
        ranks[case] = 1 + ahead

        ahead = 0
        for other in negatives[case]:
            if other >= 0:
                wins_tie = (line[other] == score) & (tie_key(user_hash, column_hashes[other]) < key)
                ahead += (line[other] > score) | wins_tie
        sampled_ranks[case] = 1 + ahead
    return ranks, sampled_ranks, own_scores
