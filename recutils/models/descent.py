"""Factor models learnt by stochastic gradient descent.

They learn in stars (quarters of the scale), so that one learning rate suits every scale.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from recutils.data.ratings import Ratings
from recutils.errors import NotApplicable
from recutils.models.base import Amount, Count, Model, Positive, Whole
from recutils.models.baselines import Baseline
from recutils.models.lanes import LANES, add, dot, fma, load, padded, prefetch, splat, store, total
from recutils.models.lowrank import LowRank
from recutils.models.overlap import Sparse, sparse
from recutils.models.scorer import Scorer
from recutils.threads import in_blocks, kernel, progress

CELL = np.dtype([("user", np.uint32), ("item", np.uint32), ("value", np.float32)])


@dataclass(frozen=True)
class BiasedMF(Model):
    """r_ui = mu + b_u + b_i + q_i . p_u  (Koren, Bell and Volinsky 2009), often called SVD.

    Users and items are dealt into groups. Blocks that share neither run at once (Gemulla et al. 2011).
    """

    factors: Count = 100
    epochs: Count = 20
    learning_rate: Positive = 0.015
    regularisation: Amount = 0.05
    init_sd: Positive = 0.02
    seed: Whole = 0

    def scorer(self, ratings: Ratings) -> Scorer:
        rng = np.random.default_rng(self.seed)
        p, q = (self._random_factors(size, rng) for size in ratings.shape)
        b_u, b_i = (np.zeros(size, np.float32) for size in ratings.shape)
        groups = int(np.clip(np.sqrt(len(ratings)) // 1000 * 2, 2, 16))
        cells, edges = _blocks(ratings, groups, rng)
        lanes = (0,) * (p.shape[1] // LANES)  # a tuple's length is known when compiling, so loops unroll

        def descend(shift: int, start: int, stop: int) -> None:
            for group in range(start, stop):
                block = group * groups + (group + shift) % groups
                _descend(cells[edges[block] : edges[block + 1]], lanes, p, q, b_u, b_i, *self._rates())

        for _ in progress(range(self.epochs), self.label):
            for shift in range(groups):
                in_blocks(partial(descend, shift), groups, 1 if len(ratings) > 50_000 else groups)
        return Factors(self, ratings, p, q, b_u, b_i)

    def _random_factors(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Uniform draws, which cost far less than normal ones. The padding stays zero in training."""
        factors = padded(rows, self.factors)
        factors[:, : self.factors] = (rng.random((rows, self.factors), np.float32) - 0.5) * (
            12**0.5 * self.init_sd
        )
        return factors

    def _rates(self) -> tuple[np.float32, np.float32]:
        """The step size, and the share of a parameter that each step keeps."""
        return np.float32(self.learning_rate), np.float32(1 - self.learning_rate * self.regularisation)


@dataclass(frozen=True)
class SVDpp(BiasedMF):
    """r_ui = mu + b_u + b_i + q_i . (p_u + |R_u|^-1/2 sum_j y_j), over u's items j (Koren 2008).

    The y_j move once a user, by the sum of that user's steps. Users share them, so a fit is serial.
    """

    asymmetric: ClassVar[bool] = False

    factors: Count = 20
    learning_rate: Positive = 0.01
    regularisation: Amount = 0.02

    def scorer(self, ratings: Ratings) -> Scorer:
        rng = np.random.default_rng(self.seed)
        users, items = ratings.shape
        # `own` holds the users' p_u or, in the asymmetric model, the items' x_j.
        own, q, y = (
            self._random_factors(n, rng) for n in (items if self.asymmetric else users, items, items)
        )
        b_u, b_i = (np.zeros(size, np.float32) for size in ratings.shape)
        rows = sparse(ratings.by_user)
        order = _shuffle_rows(rows.starts, rng.random(len(ratings), np.float32))
        rows = Sparse(rows.starts, rows.index[order], (rows.value[order] - ratings.mean) / ratings.star)
        del order
        surprises = np.empty(0, np.float32)
        if self.asymmetric:
            biases = Baseline().scorer(ratings)
            expected = biases.pairs(np.arange(users, dtype=np.int32).repeat(ratings.user_counts), rows.index)
            surprises = (rows.value - (expected - ratings.mean) / ratings.star).astype(np.float32)
        p = padded(users, self.factors)
        state = rows, surprises, own, q, y, b_u, b_i, p
        for _ in progress(range(self.epochs), self.label):
            _descend_by_user(rng.permutation(users), *state, *self._rates())
        _descend_by_user(np.arange(users), *state, np.float32(0), np.float32(1))  # brings p up to date
        return Factors(self, ratings, p, q, b_u, b_i, y)


@dataclass(frozen=True)
class AsySVD(SVDpp):
    """`SVDpp` with |R_u|^-1/2 sum_j (r_uj - b_uj) x_j in place of p_u (Koren 2008)."""

    asymmetric = True

    learning_rate: Positive = 0.005
    regularisation: Amount = 0.005


class Factors(LowRank):
    """Vectors (mu + b_u, 1, p_u) and (1, b_i, q_i). Whoever has no ratings keeps only the constant part."""

    scores_cold = True

    def __init__(
        self,
        model: BiasedMF,
        ratings: Ratings,
        p: np.ndarray,
        q: np.ndarray,
        b_u: np.ndarray,
        b_i: np.ndarray,
        y: np.ndarray | None = None,
    ) -> None:
        self.model, self.mean, self.star, self.y = model, ratings.mean, ratings.star, y
        users, items = (np.zeros((size + 1, model.factors + 2), np.float32) for size in ratings.shape)
        users[:-1, 0], users[:-1, 2:] = b_u, p[:, : model.factors]
        items[:-1, 1], items[:-1, 2:] = b_i, q[:, : model.factors]
        if not np.isfinite(users.sum() + items.sum()):
            raise NotApplicable(f"{model.label} diverged on these ratings. Lower its learning_rate.")
        users[:-1][ratings.user_counts == 0] = items[:-1][ratings.item_counts == 0] = 0
        users[:, 1] = items[:, 0] = 1
        super().__init__(self._in_rating_units(users), items)

    def _in_rating_units(self, users: np.ndarray) -> np.ndarray:
        users *= self.star
        users[:, 0] += self.mean
        return users

    def item_tastes(self) -> np.ndarray:
        return self.item_vectors[:, 2:]

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        """Ridge regression for b_u and p_u with the items held still, around any implicit part."""
        person = np.zeros(self.model.factors + 2)
        person[1] = 1
        if self.y is not None:
            person[2:] = self.y[items, : self.model.factors].sum(axis=0) / np.sqrt(len(items))
        free = np.arange(len(person)) != 1
        design = self.item_vectors[items][:, free].astype(np.float64)
        error = (ratings - self.mean) / self.star - self.item_vectors[items] @ person
        # The constant stands for early stopping, which is what restrains a short profile in training.
        ridge = (5 + self.model.regularisation * len(items)) * np.eye(free.sum())
        person[free] += np.linalg.solve(design.T @ design + ridge, design.T @ error)
        return self.scores_of(self._in_rating_units(person[None].astype(np.float32)))[0]


def _blocks(ratings: Ratings, groups: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The ratings in stars, shuffled within each block of a user group and an item group; and the edges."""

    def dealt(counts: np.ndarray) -> np.ndarray:  # runs of codes, so that threads share no cache line
        return ((np.cumsum(counts) - counts) * groups // len(ratings)).clip(max=groups - 1)

    rows, cells = sparse(ratings.by_user), np.empty(len(ratings), CELL)
    rows = rows._replace(value=(rows.value - ratings.mean) / ratings.star)
    luck = rng.random(len(ratings), np.float32)
    return cells, _fill_blocks(
        rows, dealt(ratings.user_counts), dealt(ratings.item_counts), groups, luck, cells
    )


@kernel
def _fill_blocks(
    rows: Sparse,
    user_group: np.ndarray,
    item_group: np.ndarray,
    groups: int,
    luck: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    edges = np.zeros(groups * groups + 1, np.int64)
    for user in range(len(user_group)):
        for item in rows.index[rows.starts[user] : rows.starts[user + 1]]:
            edges[user_group[user] * groups + item_group[item] + 1] += 1
    for block in range(groups * groups):
        edges[block + 1] += edges[block]
    filled = np.zeros(groups * groups, np.int64)
    for user in range(len(user_group)):
        for at in range(rows.starts[user], rows.starts[user + 1]):
            block = user_group[user] * groups + item_group[rows.index[at]]
            place = edges[block] + int(luck[at] * (filled[block] + 1))  # Fisher and Yates, inside out
            cells[edges[block] + filled[block]] = cells[place]
            cells[place]["user"], cells[place]["item"], cells[place]["value"] = (
                user,
                rows.index[at],
                rows.value[at],
            )
            filled[block] += 1
    return edges


@kernel
def _shuffle_rows(starts: np.ndarray, luck: np.ndarray) -> np.ndarray:
    order = np.empty(len(luck), np.uint32)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            place = starts[row] + int(luck[at] * (at - starts[row] + 1))
            order[at] = order[place]
            order[place] = at
    return order


@kernel
def _step(
    p: np.ndarray, u: int, q: np.ndarray, i: int, keep: float, p_step: float, q_step: float, lanes: int
) -> None:
    """Shrink p[u] and q[i], and move each along the other."""
    for lane in range(lanes):
        x, y = load(p, u, lane * LANES), load(q, i, lane * LANES)
        store(p, u, lane * LANES, fma(splat(p_step), y, fma(splat(keep), x, splat(-0.0))))
        store(q, i, lane * LANES, fma(splat(q_step), x, fma(splat(keep), y, splat(-0.0))))


@kernel
def _blend(left: np.ndarray, i: int, keep: float, scale: float, right: np.ndarray, j: int) -> None:
    """`left[i] = keep * left[i] + scale * right[j]`."""
    for lane in range(left.shape[1] // LANES):
        kept = fma(splat(keep), load(left, i, lane * LANES), splat(-0.0))
        store(left, i, lane * LANES, fma(splat(scale), load(right, j, lane * LANES), kept))


@kernel
def _descend(
    cells: np.ndarray,
    lanes: tuple,
    p: np.ndarray,
    q: np.ndarray,
    b_u: np.ndarray,
    b_i: np.ndarray,
    rate: float,
    keep: float,
) -> None:
    for at in range(len(cells)):
        u, i, soon = cells[at]["user"], cells[at]["item"], cells[min(at + 8, len(cells) - 1)]
        products = splat(0)
        for lane in range(len(lanes)):
            prefetch(p, soon["user"], lane * LANES)
            prefetch(q, soon["item"], lane * LANES)
            products = fma(load(p, u, lane * LANES), load(q, i, lane * LANES), products)
        step = rate * (cells[at]["value"] - b_u[u] - b_i[i] - total(products))
        b_u[u], b_i[i] = keep * b_u[u] + step, keep * b_i[i] + step
        _step(p, u, q, i, keep, step, step, len(lanes))


@kernel
def _descend_by_user(
    users: np.ndarray,
    rows: Sparse,
    surprises: np.ndarray,
    own: np.ndarray,
    q: np.ndarray,
    y: np.ndarray,
    b_u: np.ndarray,
    b_i: np.ndarray,
    p: np.ndarray,
    rate: float,
    keep: float,
) -> None:
    """One epoch. p[u] is the user's whole vector, which moves as the sum of its parts would."""
    asymmetric, one = len(surprises) > 0, np.float32(1)
    before = np.empty((1, p.shape[1]), np.float32)
    for u in users:
        span = range(rows.starts[u], rows.starts[u + 1])
        norm = one / np.sqrt(np.float32(max(len(span), 1)))
        p[u] = 0
        pull = one  # the sum of the parts' squared weights: how much further the whole moves than one part
        for at in span:
            add(p, u, norm, y, rows.index[at])
            if asymmetric:
                add(p, u, norm * surprises[at], own, rows.index[at])
                pull += (norm * surprises[at]) ** 2
        if not asymmetric:
            add(p, u, one, own, u)
            pull += one
        before[0] = 0
        add(before, 0, one, p, u)
        kept, bias = one, b_u[u]
        for at in span:
            i = rows.index[at]
            step = rate * (rows.value[at] - bias - b_i[i] - dot(p, u, q, i))
            bias, b_i[i] = keep * bias + step, keep * b_i[i] + step
            _step(p, u, q, i, keep, step * pull, step, p.shape[1] // LANES)
            kept *= keep
        b_u[u] = bias
        _blend(before, 0, -kept / pull, one / pull, p, u)  # now the summed gradient of one part
        for at in span:
            _blend(y, rows.index[at], kept, norm, before, 0)
            if asymmetric:
                _blend(own, rows.index[at], kept, norm * surprises[at], before, 0)
        if not asymmetric:
            _blend(own, u, kept, one, before, 0)
