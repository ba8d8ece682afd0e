"""Kernels that compare one row of a sparse matrix with all others, on the columns that both have rated.

Only one row of similarities exists at a time, so memory is linear in the number of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recutils.threads import kernel

N, X, Y, XX, YY, XY = range(6)  # the sums over co-rated columns; x is the query's value, y the other's


class Sparse(NamedTuple):
    """A CSR matrix as kernels take it. Unsigned indices spare Numba its check for negative ones."""

    starts: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    value: np.ndarray


def sparse(matrix: csr_array) -> Sparse:
    starts, index = (
        part.astype(np.int32, copy=False).view(np.uint32) for part in (matrix.indptr, matrix.indices)
    )
    return Sparse(starts, index, matrix.data.astype(np.float32, copy=False))


class Measure(NamedTuple):
    """How sums become a similarity."""

    centred: bool  # on the co-rated means, which makes it Pearson's r
    squares: np.ndarray  # each row's squared length, for the cosine of whole vectors; else empty
    shrinkage: float
    size: int  # the number of rows compared


@kernel
def centre_rows(rows: Sparse, column_terms: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """Values less their column's term and their row's shrunken mean, and those means."""
    values, means = np.empty(len(rows.value), np.float32), np.zeros(len(rows.starts) - 1)
    for row in range(len(means)):
        span = range(rows.starts[row], rows.starts[row + 1])
        total = 0.0
        for at in span:
            total += rows.value[at] - column_terms[rows.index[at]]
        means[row] = total / max(len(span) + shrinkage, 1.0)
        for at in span:
            values[at] = rows.value[at] - column_terms[rows.index[at]] - means[row]
    return values, means


@kernel
def _add_sums(queries: Sparse, query: int, columns: Sparse, sums: np.ndarray, met: np.ndarray) -> np.int64:
    """Add the query's overlaps to the zeroed `sums`; list the rows it meets in `met` and count them."""
    count = np.uintp(0)
    for at in range(queries.starts[query], queries.starts[query + 1]):
        column, x = queries.index[at], np.float64(queries.value[at])
        for there in range(columns.starts[column], columns.starts[column + 1]):
            other, y = columns.index[there], np.float64(columns.value[there])
            met[count] = other
            count += np.uintp(sums[other, N] == 0)
            sums[other, N] += 1
            sums[other, X] += x
            sums[other, Y] += y
            sums[other, XX] += x * x
            sums[other, YY] += y * y
            sums[other, XY] += x * y
    return np.int64(count)


@kernel
def _workspace(size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((size, 6)), np.empty(size + 1, np.uint32)


@kernel
def _clear(sums: np.ndarray, met: np.ndarray, count: int) -> None:
    for at in range(count):
        for part in range(6):
            sums[met[at], part] = 0


@kernel
def _weigh(
    queries: Sparse, query: int, sums: np.ndarray, met: np.ndarray, how: Measure, out: np.ndarray
) -> None:
    """Write the similarity of each row in `met` to `out`. With no variance it is exactly 0."""
    square = 0.0
    for at in range(queries.starts[query], queries.starts[query + 1]):
        square += np.float64(queries.value[at]) ** 2
    for other in met:
        n, xx, yy, xy = sums[other, N], sums[other, XX], sums[other, YY], sums[other, XY]
        noise_x, noise_y = 1e-12 * n * xx, 1e-12 * n * yy  # what rounding leaves of a zero variance
        if how.centred:
            x, y = sums[other, X], sums[other, Y]
            xx, yy, xy = n * xx - x * x, n * yy - y * y, n * xy - x * y
        elif len(how.squares):
            xx, yy = square, how.squares[other]
        varies = (xx > noise_x) & (yy > noise_y)
        out[other] = xy * n / (np.sqrt(xx * yy) * (n + how.shrinkage)) if varies else 0.0


@kernel
def overlaps(queries: Sparse, selves: np.ndarray, columns: Sparse, how: Measure, floor: float) -> tuple:
    """For each query, the other rows with a similarity above `floor`.

    Returns CSR starts and rows, then their similarity, co-rated count and gap between co-rated means.
    """
    room = np.int64(0)
    for query in range(len(selves)):
        reach = np.int64(0)
        for column in queries.index[queries.starts[query] : queries.starts[query + 1]]:
            reach += np.int64(columns.starts[column + 1]) - np.int64(columns.starts[column])
        room += min(reach, np.int64(how.size))
    starts, rows = np.zeros(len(selves) + 1, np.int64), np.empty(room, np.uint32)
    weights, counts, gaps = np.empty(room, np.float32), np.empty(room, np.float32), np.empty(room, np.float32)
    sums, met = _workspace(how.size)
    weight, end = np.empty(how.size, np.float32), 0
    for query in range(len(selves)):
        count = _add_sums(queries, query, columns, sums, met)
        _weigh(queries, query, sums, met[:count], how, weight)
        for other in met[:count]:
            if weight[other] > floor and other != selves[query]:
                rows[end], weights[end], counts[end] = other, weight[other], sums[other, N]
                gaps[end] = (sums[other, X] - sums[other, Y]) / sums[other, N]
                end += 1
        _clear(sums, met, count)
        starts[query + 1] = end
    return starts, rows[:end], weights[:end], counts[:end], gaps[:end]


@kernel
def sort_key(weight: np.float32, index: int) -> np.int64:
    """One integer that sorts positive weights downwards, and equal ones by index."""
    return (-np.int64(np.float32(weight).view(np.int32)) << 32) + np.int64(index)


@kernel
def unpack(key: int) -> tuple[np.float32, np.uint32]:
    return np.int32(-(key >> 32)).view(np.float32), np.uint32(key & 0xFFFFFFFF)


@kernel
def sort_keys(weights: np.ndarray, index: np.ndarray) -> np.ndarray:
    keys = np.empty(len(weights), np.int64)
    for at in range(len(keys)):
        keys[at] = sort_key(weights[at], index[at])
    return keys


@kernel
def move_least_to_front(keys: np.ndarray, count: int, k: int) -> None:
    """Quickselect the least `k` of the first `count` distinct keys, with no branch on their values."""
    low, high = np.int64(0), np.int64(count)
    while low < k < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high - 1]
        split = np.uintp(low)
        for at in range(np.uintp(low), np.uintp(high - 1)):
            key = keys[at]
            keys[at], keys[split] = keys[split], key
            split += np.uintp(key < pivot)
        keys[high - 1], keys[split] = keys[split], pivot
        low, high = (np.int64(split) + 1, high) if np.int64(split) < k else (low, np.int64(split))


@kernel
def vote_on_pairs(
    rows: Sparse,
    columns: Sparse,
    how: Measure,
    voters: Sparse,
    k: int,
    seat: float,
    first: bool,
    queries: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """For pairs sorted by query: the weighted sum of its `k` nearest voters on the target, and the weights'.

    Each of the k seats that stays empty adds `seat` to the weights, unless all do.
    With `first`, the k nearest are chosen before looking at who voted.
    """
    votes = np.zeros((2, len(queries)))
    sums, met = _workspace(how.size)
    weight, keys, count = np.zeros(how.size, np.float32), np.empty(how.size + 1, np.int64), 0
    for pair in range(len(queries)):
        query = np.int64(queries[pair])
        if pair == 0 or query != queries[pair - 1]:
            for other in met[:count]:
                weight[other] = 0
            count = _add_sums(rows, query, columns, sums, met)
            _weigh(rows, query, sums, met[:count], how, weight)
            _clear(sums, met, count)
            weight[query] = 0
            if first:
                for at in range(count):
                    keys[at] = sort_key(weight[met[at]] if weight[met[at]] > 0 else np.float32(0), met[at])
                move_least_to_front(keys, count, k)
                for at in range(k, count):
                    weight[unpack(keys[at])[1]] = 0
        found = 0
        for at in range(voters.starts[targets[pair]], voters.starts[targets[pair] + 1]):
            nearness = weight[voters.index[at]]
            keys[np.uintp(found)] = sort_key(nearness, at)
            found += nearness > 0
        move_least_to_front(keys, found, k)
        for at in range(min(found, k)):
            nearness, voter = unpack(keys[at])
            votes[0, pair] += np.float64(nearness) * voters.value[voter]
            votes[1, pair] += nearness
        votes[1, pair] += seat * (k - found) if 0 < found < k else 0
    return votes


@kernel
def vote_on_rows(
    starts: np.ndarray, keys: np.ndarray, ballots: Sparse, k: int, seat: float, size: int
) -> np.ndarray:
    """The same two sums for each list of sorted neighbours and each of `size` targets."""
    votes = np.zeros((2, len(starts) - 1, size), np.float32)
    room = np.empty(size, np.int32)
    for query in range(len(starts) - 1):
        total, weights = votes[0, query], votes[1, query]
        room[:] = k
        for key in keys[starts[query] : starts[query + 1]]:
            nearness, neighbour = unpack(key)
            for at in range(ballots.starts[neighbour], ballots.starts[neighbour + 1]):
                target = ballots.index[at]
                weight = nearness * np.float32(room[target] > 0)
                room[target] -= 1
                total[target] += weight * ballots.value[at]
                weights[target] += weight
        for target in range(size):
            weights[target] += np.float32(seat) * np.float32(room[target] if 0 < room[target] < k else 0)
    return votes


@kernel
def gaps_on_pairs(by_item: Sparse, by_user: Sparse, items: np.ndarray, users: np.ndarray) -> np.ndarray:
    """For pairs sorted by item: its mean gap to the user's items that share a rater with it, or NaN."""
    means = np.empty(len(items))
    sums, met = _workspace(len(by_item.starts) - 1)
    count = 0
    for pair in range(len(items)):
        if pair == 0 or items[pair] != items[pair - 1]:
            _clear(sums, met, count)
            count = _add_sums(by_item, np.int64(items[pair]), by_user, sums, met)
        total, terms = 0.0, 0
        for other in by_user.index[by_user.starts[users[pair]] : by_user.starts[users[pair] + 1]]:
            total += (sums[other, X] - sums[other, Y]) / max(sums[other, N], 1.0)
            terms += sums[other, N] > 0
        means[pair] = total / terms
    return means


@kernel
def gaps_on_rows(by_item: Sparse, by_user: Sparse, raters: Sparse, people: int) -> np.ndarray:
    """The same for every item and each of `people`, whose ratings `raters` lists by item."""
    size = len(by_item.starts) - 1
    totals, terms = np.zeros((people, size), np.float32), np.zeros((people, size), np.float32)
    sums, met = _workspace(size)
    gaps, known = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for item in range(size):
        if raters.starts[item] == raters.starts[item + 1]:
            continue
        count = _add_sums(by_item, item, by_user, sums, met)
        for other in met[:count]:
            gaps[other], known[other] = (sums[other, Y] - sums[other, X]) / sums[other, N], 1
        _clear(sums, met, count)
        for person in raters.index[raters.starts[item] : raters.starts[item + 1]]:
            for other in range(size):
                totals[person, other] += gaps[other]
                terms[person, other] += known[other]
        for other in met[:count]:
            gaps[other] = known[other] = 0
    for person in range(people):
        for item in range(size):
            totals[person, item] /= terms[person, item]
    return totals
