"""Bregman co-clustering."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.sparse import block_array, diags_array
from scipy.sparse.linalg import eigsh

from recutils.data.ratings import Ratings
from recutils.errors import NotApplicable
from recutils.models.base import Amount, Count, Model, Whole
from recutils.models.overlap import Sparse, sparse
from recutils.models.scorer import Scorer
from recutils.models.similarity import with_values
from recutils.sweeps import sweep
from recutils.threads import in_blocks, kernel

TINY = 1e-9  # keeps the ratios and logarithms of the I-divergence finite at zero


@dataclass(frozen=True)
class CoClustering(Model):
    """Clusters users and items at once, and predicts from means (Banerjee et al. 2007).

    With means m (all), U (user), V (item), G and H (their clusters), B (co-cluster), UH (a user in an item
    cluster) and GV (an item in a user cluster), schemes 1 to 6 predict G + H - m, B, B + U - G, B + V - H,
    B + U + V - G - H and UH + GV - B. Under the I-divergence, sums are products and differences ratios.
    An empty mean is m. `shrinkage` pulls scheme 6's UH and GV toward what schemes 3 and 4 predict.
    The restart with the least training loss is kept. `start="graph"` begins at a normalised cut.
    """

    scheme: Literal[1, 2, 3, 4, 5, 6] = 5
    clusters: tuple[Count, Count] = (3, 3)
    divergence: Literal["euclidean", "i-divergence"] = "euclidean"
    restarts: Count = 1
    epochs: Whole = 20
    shrinkage: Amount = 0
    start: Literal["random", "graph"] = "random"
    seed: Whole = 0

    def scorer(self, ratings: Ratings) -> "CoClusters":
        if self.divergence == "i-divergence" and ratings.value.min() < 0:
            raise NotApplicable("The I-divergence is not defined for negative ratings.")
        tries = sweep(
            self._one_start, ratings, range(self.restarts if self.start == "random" else 1), "restarts"
        )
        return tries[0] if len(tries) == 1 else min(tries, key=lambda clusters: clusters.loss(ratings))

    def _one_start(self, ratings: Ratings, restart: int) -> "CoClusters":
        rng = np.random.default_rng([self.seed, restart])
        if self.start == "graph":
            g, h = normalised_cut(ratings, self.clusters, rng)
        else:
            g, h = (
                rng.integers(count, size=size)
                for count, size in zip(self.clusters, ratings.shape, strict=True)
            )
        own_terms = self.scheme in (3, 5), self.scheme in (4, 5)
        users = _Side(
            self, sparse(ratings.by_user), ratings.user_means, ratings.mean, own_terms[0], g, self.clusters[0]
        )
        items = _Side(
            self, sparse(ratings.by_item), ratings.item_means, ratings.mean, own_terms[1], h, self.clusters[1]
        )
        items.tally(users)
        for _ in range(self.epochs):
            if not users.reassign(items) + items.reassign(users):
                break
        users.tally(items)
        items.tally(users)
        return CoClusters(self, users.cluster, items.cluster, *users.terms(items))


class Terms(NamedTuple):
    """Every scheme joins three terms: `own[u, h]`, `other[i, g]` and `block[g, h]`."""

    own: np.ndarray
    other: np.ndarray
    block: np.ndarray


class _Side:
    """The users or the items. Comments speak of users."""

    def __init__(
        self,
        model: CoClustering,
        rows: Sparse,
        means: np.ndarray,
        m: float,
        has_term: bool,
        cluster: np.ndarray,
        k: int,
    ) -> None:
        self.model, self.rows, self.m, self.has_term, self.cluster, self.k = (
            model,
            rows,
            m,
            has_term,
            cluster,
            k,
        )
        self.ratios = model.divergence == "i-divergence"
        self.join: Callable = np.multiply if self.ratios else np.add
        self.remove: Callable = _ratio if self.ratios else np.subtract
        self.means = np.nan_to_num(means, nan=m)
        self.term = self.means if has_term else np.full(len(means), float(self.ratios))

    def tally(self, other: "_Side") -> None:
        """For each user and item cluster: the count and sum of ratings, and the sum of item terms."""
        self.tallies = np.zeros((len(self.cluster), other.k, 3))
        self._each_block(lambda *span: _tally(self.rows, other.cluster, other.term, self.tallies, *span))

    def _mean(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.divide(sums, counts, out=np.full(sums.shape, self.m), where=counts > 0)

    def _means(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """B, G and H, shaped to broadcast."""
        counts, sums = _pool(self.tallies, self.cluster, self.k)
        g, h = (self._mean(sums.sum(axis, keepdims=True), counts.sum(axis, keepdims=True)) for axis in (1, 0))
        return self._mean(sums, counts), g, h

    def _within(self, b: np.ndarray, g: np.ndarray) -> np.ndarray:
        """UH."""
        counts, sums, pull = self.tallies[..., 0], self.tallies[..., 1], self.model.shrinkage
        if pull:
            parent = self.join(self.remove(b, g)[self.cluster], self.means[:, None])
            counts, sums = counts + pull, sums + pull * parent
        return self._mean(sums, counts)

    def terms(self, other: "_Side") -> Terms:
        b, g, h = self._means()
        if self.model.scheme == 6:
            return Terms(self._within(b, g), other._within(b.T, h.T), self.remove(float(self.ratios), b))
        block = self.remove(self.join(g, h), self.m) if self.model.scheme == 1 else b
        block = self.remove(block, g) if self.has_term else block
        block = self.remove(block, h) if other.has_term else block
        own = np.broadcast_to(self.term[:, None], (len(self.term), other.k))
        return Terms(own, np.broadcast_to(other.term[:, None], (len(other.term), self.k)), block)

    def reassign(self, other: "_Side") -> int:
        """Move each user to the cluster that predicts their ratings best, and count the moves."""
        self.tally(other)
        own, of_items, block = self.terms(other)
        best = np.empty_like(self.cluster)
        # Less what no choice changes, a loss is weight * x - gain * y: (t^2, 2t) or (t, log t) for a term t.
        term = self.join(of_items, block.T[other.cluster]) if self.model.scheme == 6 else block.T.copy()
        x, y = (term, np.log(term.clip(TINY))) if self.ratios else (term**2, 2 * term)
        if self.model.scheme == 6:
            self._each_block(
                lambda *span: _best_by_rating(self.rows, other.cluster, own, self.ratios, x, y, best, *span)
            )
        else:
            _best_by_tally(self.tallies, self.term, self.ratios, x, y, best)
        self.cluster, moved = best, np.count_nonzero(best != self.cluster)
        return int(moved)

    def _each_block(self, work: Callable[[int, int], None]) -> None:
        in_blocks(work, len(self.cluster), max(1, len(self.cluster) * 2**18 // len(self.rows.value)))


def _ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    return top / np.maximum(bottom, TINY)


@kernel
def _tally(
    rows: Sparse, cluster: np.ndarray, term: np.ndarray, tallies: np.ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            h = np.uintp(cluster[rows.index[at]])
            tallies[row, h, 0] += 1
            tallies[row, h, 1] += rows.value[at]
            tallies[row, h, 2] += term[rows.index[at]]


@kernel
def _pool(tallies: np.ndarray, cluster: np.ndarray, k: int) -> np.ndarray:
    pooled = np.zeros((2, k, tallies.shape[1]))
    for row in range(len(cluster)):
        for h in range(tallies.shape[1]):
            pooled[0, cluster[row], h] += tallies[row, h, 0]
            pooled[1, cluster[row], h] += tallies[row, h, 1]
    return pooled


@kernel
def _cheapest(costs: np.ndarray) -> int:
    """The first of the least costs, counting as equal those that differ only by rounding. Clears them."""
    best = 0
    for g in range(1, len(costs)):
        if costs[g] < costs[best] - 1e-11 * (1 + abs(costs[best])):
            best = g
    costs[:] = 0
    return best


@kernel
def _best_by_tally(
    tallies: np.ndarray, own: np.ndarray, ratios: bool, x: np.ndarray, y: np.ndarray, best: np.ndarray
) -> None:
    costs = np.zeros(x.shape[1])
    for row in range(len(best)):
        for h in range(len(x)):
            count, total, terms = tallies[row, h, 0], tallies[row, h, 1], tallies[row, h, 2]
            if count:
                weight, gain = (
                    (own[row] * terms, total) if ratios else (count, total - count * own[row] - terms)
                )
                for g in range(len(costs)):
                    costs[g] += weight * x[h, g] - gain * y[h, g]
        best[row] = _cheapest(costs)


@kernel
def _best_by_rating(
    rows: Sparse,
    cluster: np.ndarray,
    own: np.ndarray,
    ratios: bool,
    x: np.ndarray,
    y: np.ndarray,
    best: np.ndarray,
    start: int,
    stop: int,
) -> None:
    costs = np.zeros(x.shape[1])
    for row in range(start, stop):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            item, rating = rows.index[at], np.float64(rows.value[at])
            within = own[row, cluster[item]]
            weight, gain = (within, rating) if ratios else (1.0, rating - within)
            for g in range(len(costs)):
                costs[g] += weight * x[item, g] - gain * y[item, g]
        best[row] = _cheapest(costs)


@dataclass(eq=False, repr=False)
class CoClusters(Scorer):
    model: CoClustering
    user_clusters: np.ndarray
    item_clusters: np.ndarray
    user_terms: np.ndarray
    item_terms: np.ndarray
    block_terms: np.ndarray

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        g, h = self.user_clusters[users], self.item_clusters[items]
        own, other, block = self.user_terms[users, h], self.item_terms[items, g], self.block_terms[g, h]
        return own + other + block if self.model.divergence == "euclidean" else own * other * block

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self.pairs(users[:, None], np.arange(self.n_items))

    def loss(self, ratings: Ratings) -> float:
        """The mean divergence of the ratings from their predictions."""

        def total(start: int, stop: int) -> float:
            r, z = ratings.value[start:stop], self.pairs(ratings.user[start:stop], ratings.item[start:stop])
            if self.model.divergence == "euclidean":
                return np.square(r - z).sum()
            return np.sum(r * np.log(r.clip(TINY) / z.clip(TINY)) - r + z)

        return sum(in_blocks(total, len(ratings), 2**16)) / len(ratings)


def normalised_cut(ratings: Ratings, clusters: tuple[int, int], rng: np.random.Generator) -> list[np.ndarray]:
    """User and item clusters from the spectral relaxation of the rating graph's cut (Dhillon 2001)."""
    # An edge weighs its rating, moved above zero if need be.
    edges = with_values(ratings.by_user, ratings.by_user.data.astype(float) + max(0, 1 - ratings.scale[0]))
    graph = block_array([[None, edges], [edges.T, None]], format="csr")
    degrees = graph.sum(axis=1)
    scale = diags_array(
        (degrees + degrees.mean()) ** -0.5
    )  # the mean keeps tiny islands from taking every part
    count = min(max(clusters), *ratings.shape)
    points = eigsh(scale @ graph @ scale, count, which="LA", v0=rng.random(len(degrees)))[1]
    points = (points * (degrees > 0)[:, None]) / np.linalg.norm(points, axis=1, keepdims=True).clip(TINY)
    sides = zip(np.split(points, [len(ratings.users)]), clusters, strict=True)
    return [vq(side, kmeans(side, min(k, len(side)), 1, rng=rng)[0])[0].astype(np.int64) for side, k in sides]
