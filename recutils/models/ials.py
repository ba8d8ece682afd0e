"""Matrix factorisation of who rated what, by alternating least squares."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings
from recutils.models.base import Amount, Count, Model, Positive, Whole
from recutils.models.lanes import add, dot, padded
from recutils.models.liking import liking, liking_matrix
from recutils.models.lowrank import LowRank
from recutils.threads import in_blocks, kernel

_STEPS = 3  # of conjugate gradients for each vector in each epoch


@dataclass(frozen=True)
class IALS(Model):
    """Hu, Koren and Volinsky (2008)."""

    factors: Count = 64
    epochs: Count = 15
    confidence: Amount = 3
    shrinkage: Positive = 20
    emphasis: Amount = 2
    seed: Whole = 0

    predicts_ratings = False

    def scorer(self, ratings: Ratings) -> "Preferences":
        by_user = liking_matrix(ratings, self.emphasis)
        by_item = by_user.T.tocsr()
        p, q = (padded(count, self.factors) for count in ratings.shape)
        noise = np.random.default_rng(self.seed).standard_normal((len(q), self.factors), np.float32)
        q[:, : self.factors] = noise * (0.1 / self.factors**0.5)
        for _ in range(self.epochs):
            self._update(p, q, by_user)
            self._update(q, p, by_item)
        return Preferences(p[:, : self.factors], q[:, : self.factors], self, ratings.scale)

    def _update(self, own: np.ndarray, other: np.ndarray, liked: csr_array) -> None:
        width = own.shape[1]
        gram = padded(width, width)
        gram += sum(in_blocks(lambda a, b: other[a:b].T @ other[a:b], len(other), 2**13))
        gram[np.diag_indices(width)] += self.shrinkage

        def improve(start: int, stop: int) -> None:
            starts = liked.indptr[start : stop + 1]
            _improve(
                own[start:stop],
                other,
                gram,
                starts,
                liked.indices,
                liked.data,
                np.float32(self.confidence),
                padded(4, width),
            )

        in_blocks(improve, len(own), max(128, len(own) // 16))


@dataclass(eq=False, repr=False)
class Preferences(LowRank):
    model: IALS
    scale: tuple[float, float]

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        model, q = self.model, self.item_vectors
        liked = liking(ratings, self.scale, model.emphasis)
        gram = q.T @ q + model.confidence * q[items].T @ q[items] + model.shrinkage * np.eye(model.factors)
        return self.scores_of(np.linalg.solve(gram, (1 + model.confidence) * liked @ q[items]))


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
    residual, direction, product = 0, 1, 2
    width = own.shape[1]
    for row in range(len(own)):
        for k in range(width):
            work[direction, k] = own[row, k]
        size = np.float32(0)
        for step in range(_STEPS + 1):
            for k in range(width):
                work[product, k] = 0
            for k in range(width):
                add(work, product, work[direction, k], gram, k)
            pull = np.float32(0 if step else 1 + confidence)
            for at in range(starts[row], starts[row + 1]):
                add(
                    work,
                    product,
                    confidence * dot(work, direction, other, columns[at]) - pull * liked[at],
                    other,
                    columns[at],
                )
            if step == 0:
                for k in range(width):
                    work[residual, k] = -work[product, k]
            else:
                length = size / dot(work, direction, work, product)
                add(own, row, length, work, direction)
                add(work, residual, -length, work, product)
            before, size = size, dot(work, residual, work, residual)
            if size < 1e-20:
                break
            keep = size / before if step else np.float32(0)
            for k in range(width):
                work[direction, k] = work[residual, k] + keep * work[direction, k]
