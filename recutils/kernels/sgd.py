"""Epochs of stochastic gradient descent (SGD), and the shuffles that order their ratings.

A step is `parameter = decay * parameter + learning_rate * error * gradient`, where `decay` is
1 - learning_rate * regularisation. All arrays of factors must come from `padded`.
"""

import numpy as np

from recutils.kernels.lanes import LANES, add, dot, fma, load, prefetch, splat, store, total
from recutils.kernels.sparse import Sparse
from recutils.threads import kernel

RATING = np.dtype([("user", np.uint32), ("item", np.uint32), ("value", np.float32)])

_LOOKAHEAD = 8  # how many ratings in advance their vectors are fetched from memory


@kernel
def shuffle_into_blocks(
    by_user: Sparse,
    user_group: np.ndarray,
    item_group: np.ndarray,
    n_groups: int,
    uniform_draws: np.ndarray,
    shuffled: np.ndarray,
) -> np.ndarray:
    """Fill `shuffled` with `RATING` records, sorted by block and in random order within each block.

    A rating's block is `user_group * n_groups + item_group`. Returns where each block starts, then the end.
    """
    n_blocks = n_groups * n_groups
    block_starts = np.zeros(n_blocks + 1, np.int64)
    for user in range(len(user_group)):
        for item in by_user.index[by_user.starts[user] : by_user.starts[user + 1]]:
            block_starts[user_group[user] * n_groups + item_group[item] + 1] += 1
    for block in range(n_blocks):
        block_starts[block + 1] += block_starts[block]

    filled = np.zeros(n_blocks, np.int64)
    for user in range(len(user_group)):
        for at in range(by_user.starts[user], by_user.starts[user + 1]):
            item = by_user.index[at]
            value = by_user.value[at]
            block = user_group[user] * n_groups + item_group[item]
            # The inside-out shuffle of Fisher and Yates: a random earlier rating moves to the end.
            position = block_starts[block] + int(uniform_draws[at] * (filled[block] + 1))
            shuffled[block_starts[block] + filled[block]] = shuffled[position]
            shuffled[position]["user"] = user
            shuffled[position]["item"] = item
            shuffled[position]["value"] = value
            filled[block] += 1
    return block_starts


@kernel
def shuffle_within_rows(starts: np.ndarray, uniform_draws: np.ndarray) -> np.ndarray:
    """A random order of a sparse matrix's values that keeps each value in its row."""
    order = np.empty(len(uniform_draws), np.uint32)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            position = starts[row] + int(uniform_draws[at] * (at - starts[row] + 1))
            order[at] = order[position]
            order[position] = at
    return order


@kernel
def biased_mf_pass(
    ratings: np.ndarray,
    unroll: tuple,
    p: np.ndarray,
    q: np.ndarray,
    user_biases: np.ndarray,
    item_biases: np.ndarray,
    learning_rate: float,
    decay: float,
) -> None:
    """Take one step for each `RATING` record, in order.

    `unroll` is any tuple with one entry for each `LANES` columns of p. A tuple's length is known when
    compiling, so the loops over it unroll.
    """
    for at in range(len(ratings)):
        user = ratings[at]["user"]
        item = ratings[at]["item"]
        upcoming = ratings[min(at + _LOOKAHEAD, len(ratings) - 1)]
        products = splat(0)
        for chunk in range(len(unroll)):
            prefetch(p, upcoming["user"], chunk * LANES)
            prefetch(q, upcoming["item"], chunk * LANES)
            products = fma(load(p, user, chunk * LANES), load(q, item, chunk * LANES), products)
        user_bias = user_biases[user]
        item_bias = item_biases[item]
        error = ratings[at]["value"] - user_bias - item_bias - total(products)
        step = learning_rate * error
        user_biases[user] = decay * user_bias + step
        item_biases[item] = decay * item_bias + step
        _update_pair(p, user, q, item, decay, step, step, len(unroll))


@kernel
def svdpp_epoch(
    users: np.ndarray,
    by_user: Sparse,
    residuals: np.ndarray,
    explicit: np.ndarray,
    q: np.ndarray,
    y: np.ndarray,
    user_biases: np.ndarray,
    item_biases: np.ndarray,
    user_vectors: np.ndarray,
    learning_rate: float,
    decay: float,
) -> None:
    """One epoch of SVD++ or of the asymmetric SVD, taking the users in the given order.

    A user's vector is a weighted sum of parts: the y_j of their items, and rows of `explicit`. For SVD++,
    `residuals` is empty and `explicit` holds each user's p_u. For the asymmetric SVD, `residuals` has a
    value for each rating and `explicit` holds each item's x_j.

    To move every part at every rating would cost the square of the user's count. So the sum itself is
    moved, in `user_vectors`, as its parts would move it, and the parts catch up once for each user.
    """
    asymmetric = len(residuals) > 0
    one = np.float32(1)
    n_chunks = user_vectors.shape[1] // LANES
    change = np.empty((1, user_vectors.shape[1]), np.float32)
    for user in users:
        rated = range(by_user.starts[user], by_user.starts[user + 1])
        norm = one / np.sqrt(np.float32(max(len(rated), 1)))

        # Sum the parts. The sum moves further than a part of weight 1 by the sum of the squared weights.
        user_vectors[user] = 0
        squared_weights = one  # those of the y_j
        for at in rated:
            add(user_vectors, user, norm, y, by_user.index[at])
            if asymmetric:
                add(user_vectors, user, norm * residuals[at], explicit, by_user.index[at])
                squared_weights += (norm * residuals[at]) ** 2
        if not asymmetric:
            add(user_vectors, user, one, explicit, user)
            squared_weights += one
        change[0] = 0
        add(change, 0, one, user_vectors, user)  # for now, the sum before the steps

        # Take a step for each rating.
        total_decay = one
        user_bias = user_biases[user]
        for at in rated:
            item = by_user.index[at]
            error = by_user.value[at] - user_bias - item_biases[item] - dot(user_vectors, user, q, item)
            step = learning_rate * error
            user_bias = decay * user_bias + step
            item_biases[item] = decay * item_biases[item] + step
            _update_pair(user_vectors, user, q, item, decay, step * squared_weights, step, n_chunks)
            total_decay *= decay
        user_biases[user] = user_bias

        # Find what the steps add to a part of weight 1, and give each part its share.
        _scale_and_add(change, 0, -total_decay / squared_weights, one / squared_weights, user_vectors, user)
        for at in rated:
            _scale_and_add(y, by_user.index[at], total_decay, norm, change, 0)
            if asymmetric:
                _scale_and_add(explicit, by_user.index[at], total_decay, norm * residuals[at], change, 0)
        if not asymmetric:
            _scale_and_add(explicit, user, total_decay, one, change, 0)


@kernel
def _update_pair(
    p: np.ndarray,
    user: int,
    q: np.ndarray,
    item: int,
    decay: float,
    p_step: float,
    q_step: float,
    n_chunks: int,
) -> None:
    """Shrink p[user] and q[item], and move each along the other."""
    for chunk in range(n_chunks):
        at = chunk * LANES
        old_p = load(p, user, at)
        old_q = load(q, item, at)
        store(p, user, at, fma(splat(p_step), old_q, fma(splat(decay), old_p, splat(-0.0))))
        store(q, item, at, fma(splat(q_step), old_p, fma(splat(decay), old_q, splat(-0.0))))


@kernel
def _scale_and_add(
    left: np.ndarray, i: int, left_scale: float, right_scale: float, right: np.ndarray, j: int
) -> None:
    """`left[i] = left_scale * left[i] + right_scale * right[j]`."""
    for chunk in range(left.shape[1] // LANES):
        at = chunk * LANES
        scaled = fma(splat(left_scale), load(left, i, at), splat(-0.0))
        store(left, i, at, fma(splat(right_scale), load(right, j, at), scaled))
