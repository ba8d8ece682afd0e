"""Matrix factorisation of who rated what, by alternating least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.errors import require_memory
from recutils.models.base import Amount, Count, Model, Positive, Whole
from recutils.models.lanes import LANES, add, dot, fma, load, padded, splat, store, total
from recutils.models.liking import liking, liking_matrix
from recutils.models.lowrank import LowRank
from recutils.threads import in_blocks, kernel, progress

_STEPS = 3  # of conjugate gradients for each vector in each epoch


@dataclass(frozen=True)
class IALS(Model):
    """Weighted factorisation of the whole matrix, with 0 where unrated (Hu, Koren and Volinsky 2008).

        minimise  sum over all u, i of c_ui (x_ui - p_u . q_i)^2 + shrinkage (|P|^2 + |Q|^2)

    A rated pair has the weight c = 1 + `confidence`, and x = `(r / 5) ** emphasis` on five stars. Any other
    has c = 1. Each epoch takes three steps of conjugate gradients (Takács, Pilászy and Tikk 2011).
    `shrinkage=None` follows the size of the data. `emphasis=0` is the usual model of binary data.
    """

    factors: Count = 64
    epochs: Count = 15
    confidence: Amount = 3
    shrinkage: Positive | None = None
    emphasis: Amount = 2
    seed: Whole = 0

    predicts_ratings = False

    def scorer(self, ratings: Ratings) -> "Preferences":
        size = 4 * self.factors * (sum(ratings.shape) + 4 * self.factors)
        require_memory(size, f"IALS with {self.factors:,} factors", "fewer factors")
        by_user = liking_matrix(ratings, self.emphasis)
        by_item = by_user.T.tocsr()
        # Half the singular value that chance alone would give: weaker patterns shrink to nothing.
        sides = np.count_nonzero(ratings.user_counts), np.count_nonzero(ratings.item_counts)
        chance = sum(np.sqrt(np.sum(by_user.data**2, dtype=float) / count) for count in sides)
        shrinkage = self.shrinkage or (1 + self.confidence) * chance / 2
        p, q = (padded(count, self.factors) for count in ratings.shape)
        noise = np.random.default_rng(self.seed).random((len(q), self.factors), np.float32) - 0.5
        q[:, : self.factors] = 0.1 * noise * (ratings.item_counts[:, None] > 0)
        for _ in progress(range(self.epochs), "epochs"):
            self._update(p, q, by_user, shrinkage)
            self._update(q, p, by_item, shrinkage)
        return Preferences(p, q, self, shrinkage, ratings.scale)

    def _update(self, own: np.ndarray, other: np.ndarray, liked: csr_array, shrinkage: float) -> None:
        width, confidence = own.shape[1], np.float32(self.confidence)
        gram = padded(width, width)
        gram += sum(in_blocks(lambda a, b: other[a:b].T @ other[a:b], len(other), 2**11))
        gram[np.diag_indices(width)] += shrinkage

        def improve(start: int, stop: int) -> None:
            rated = liked.indptr[start : stop + 1], liked.indices, liked.data
            _improve(own[start:stop], other, gram, *rated, confidence, padded(3, width))

        in_blocks(improve, len(own), max(256, len(own) // 12 + 1))


@dataclass(eq=False, repr=False)
class Preferences(LowRank):
    model: IALS
    shrinkage: float
    scale: tuple[float, float]

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        rated, confidence = self.item_vectors[items], self.model.confidence
        pull = (1 + confidence) * liking(ratings, self.scale, self.model.emphasis) @ rated
        vector = np.linalg.solve(self._gram + confidence * rated.T @ rated, pull)
        return self.scores_of(vector.astype(np.float32))

    @cached_property
    def _gram(self) -> np.ndarray:
        return self.item_vectors.T @ self.item_vectors + self.shrinkage * np.eye(self.item_vectors.shape[1])


@kernel
def _improve(
    own: np.ndarray,
    other: np.ndarray,
    gram: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    liked: np.ndarray,
    confidence: float,
    work: np.ndarray,
) -> None:
    """Move each row of `own` toward its least-squares solution by conjugate gradients."""
    direction, product, residual = np.intp(0), np.intp(1), np.intp(2)  # the rows of `work`
    lanes = own.shape[1] // LANES
    for row in range(len(own)):
        for lane in range(lanes):
            store(work, direction, lane * LANES, load(own, row, lane * LANES))
            store(work, residual, lane * LANES, splat(0))
        size = np.float32(0)
        for step in range(_STEPS + 1):  # step 0 finds the residual of the row as it stands
            pull = np.float32(0 if step else 1 + confidence)
            _multiply(work, gram, other, columns, liked, starts[row], starts[row + 1], confidence, pull)
            length = size / dot(work, direction, work, product) if step else np.float32(1)
            if step:
                add(own, row, length, work, direction)
            add(work, residual, -length, work, product)
            before, size = size, dot(work, residual, work, residual)
            if size < 1e-20:
                break
            keep = splat(size / before if step else 0)
            for lane in range(lanes):
                at = lane * LANES
                store(work, direction, at, fma(keep, load(work, direction, at), load(work, residual, at)))


@kernel
def _multiply(
    work: np.ndarray,
    gram: np.ndarray,
    other: np.ndarray,
    columns: np.ndarray,
    liked: np.ndarray,
    start: int,
    stop: int,
    confidence: float,
    pull: float,
) -> None:
    """With v = work[0], set work[1] to gram v + the sum of (confidence q.v - pull liked) q over rated q.

    Four terms are taken at a time, so that no addition waits for the one before.
    """
    lanes = work.shape[1] // LANES
    for lane in range(lanes):
        at = lane * LANES
        a = b = c = d = splat(0)
        for quarter in range(len(gram) // 4):
            k = 4 * quarter
            a = fma(splat(work[0, k]), load(gram, k, at), a)
            b = fma(splat(work[0, k + 1]), load(gram, k + 1, at), b)
            c = fma(splat(work[0, k + 2]), load(gram, k + 2, at), c)
            d = fma(splat(work[0, k + 3]), load(gram, k + 3, at), d)
        store(work, 1, at, fma(splat(1), fma(splat(1), a, b), fma(splat(1), c, d)))
    for quarter in range((stop - start) // 4):
        n = start + 4 * quarter
        i, j, k, m = columns[n], columns[n + 1], columns[n + 2], columns[n + 3]
        a = b = c = d = splat(0)
        for lane in range(lanes):
            at = lane * LANES
            v = load(work, 0, at)
            a, b = fma(v, load(other, i, at), a), fma(v, load(other, j, at), b)
            c, d = fma(v, load(other, k, at), c), fma(v, load(other, m, at), d)
        a = splat(confidence * total(a) - pull * liked[n])
        b = splat(confidence * total(b) - pull * liked[n + 1])
        c = splat(confidence * total(c) - pull * liked[n + 2])
        d = splat(confidence * total(d) - pull * liked[n + 3])
        for lane in range(lanes):
            at = lane * LANES
            v = fma(a, load(other, i, at), fma(b, load(other, j, at), splat(0)))
            v = fma(c, load(other, k, at), fma(d, load(other, m, at), v))
            store(work, 1, at, fma(splat(1), v, load(work, 1, at)))
    for n in range(stop - (stop - start) % 4, stop):
        add(work, 1, confidence * dot(work, 0, other, columns[n]) - pull * liked[n], other, columns[n])
