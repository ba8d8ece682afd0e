"""The Gibbs sampler behind `BayesianMF`.

No draw uses a number of random values that depends on a computed one, and no step takes eigenvectors.
So rounding that differs between processors cannot send the chain down another path.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from recutils.data.attributes import tags
from recutils.data.ratings import Ratings
from recutils.models.gibbs_kernels import CHUNK, draw_latents, draw_vectors
from recutils.models.lanes import padded
from recutils.threads import T, in_blocks

_PATTERNS = 128  # directions of who rated what, and of attributes, that a prior mean may use
_USER_SHAPE, _ITEM_SHAPE = 8.0, 30.0  # of the gamma priors on precision: users differ more than items do
_PRIOR_ROWS = 40  # the Wishart prior counts as this many rows
_BIAS_VARIANCE, _FACTOR_VARIANCE = 0.15, 0.05  # its means, where the chain also starts

# Over-relaxation (Adler 1981): a draw lands on the far side of its conditional mean from the last one.
# The posterior is unchanged, and averages settle in fewer sweeps.
_OVERSHOOT = 0.6
_HEAT = ((1 - _OVERSHOOT) / (1 + _OVERSHOOT)) ** 0.5


class Chain:
    """The whole state: both sides, and each rating's latent value and squared error, in user order."""

    def __init__(self, ratings: Ratings, levels: np.ndarray, cuts: np.ndarray, factors: int, seed: int):
        self.rng, self.levels, self.cuts = np.random.default_rng(seed), levels, cuts
        rated = ratings.by_user
        starts = np.append(rated.indptr, rated.indptr[-1])
        shape = rated.shape[0] + 1, rated.shape[1] + 1  # the last user and item stand for unknown ids
        places = csr_array((np.arange(rated.nnz, dtype=starts.dtype), rated.indices, starts), shape)
        self.users = Side(places, ratings.user_attributes, factors, _USER_SHAPE, self.rng)
        self.items = Side(places.T.tocsr(), ratings.item_attributes, factors, _ITEM_SHAPE, self.rng)
        self.latents = np.zeros(rated.nnz, np.float32)
        self.errors = csr_array((np.zeros_like(self.latents), places.indices, places.indptr), shape)

    def sweep(self) -> None:
        users, items = self.users, self.items
        size = users.vectors.shape[1]
        right = items.design(np.eye(size, dtype=np.float32))

        def draw(rows: slice, rng: np.random.Generator) -> None:
            starts, span = users.span(rows)
            left = padded(len(starts) - 1, size + 1)
            left[:, :size], left[:, size] = users.vectors[rows], 1
            rated = starts, users.places.indices[span], self.levels[span]
            uniform = rng.random(starts[-1], np.float32)
            self.latents[span], self.errors.data[span] = draw_latents(
                left, right, users.sharpness[rows], items.sharpness, *rated, self.cuts, uniform
            )

        users.in_blocks(draw)
        users.draw_precision(self.errors @ items.sharpness**2, self.rng)
        users.draw_rate(self.rng)  # the items' rate stays fixed, since only the product t_u t_i matters
        items.draw_precision(self.errors.T @ users.sharpness**2, self.rng)
        for side, other in (users, items), (items, users):
            side.draw_vectors(side.draw_prior(self.rng), other, self.latents)


class Side:
    """The state of the users, or of the items. Column 0 of `vectors` is the bias."""

    def __init__(
        self,
        places: csr_array,
        attributes: pd.DataFrame | None,
        factors: int,
        shape: float,
        rng: np.random.Generator,
    ) -> None:
        rows = places.shape[0]
        self.places = places  # where each rating stands in the chain's arrays
        self.counts = np.diff(places.indptr)
        self.known = self.counts > 0  # the rest say nothing of the prior, and stay at its mean
        self.traits = Traits()
        self.features, self.groups = self.traits.learn(places, attributes, rng)
        self.gram = sum(in_blocks(self._gram, rows, 2**13))
        self.variances = np.array([_BIAS_VARIANCE] + [_FACTOR_VARIANCE] * factors, np.float32)
        self.vectors = np.sqrt(self.variances) * rng.standard_normal((rows, factors + 1), np.float32)
        self._design = padded(rows, factors + 2)
        self.weights = np.zeros((len(self.groups), factors + 1))
        self.shrinkage = 0.1 * np.bincount(self.groups)
        self.sharpness = np.ones(rows, np.float32)  # the square root of the precision t
        self.shape = self.rate = shape
        blocks = int(np.clip((places.nnz + 30 * rows) // 60_000 * 2, 1, 32))
        self.block, self.rngs = -(-rows // blocks), rng.spawn(blocks)
        self.moments: Any = sum(self.in_blocks(lambda rows, _: self._moments(rows)))

    def in_blocks(self, work: Callable[[slice, np.random.Generator], T]) -> list[T]:
        """Each block of rows has its own random stream, so the order in which they run does not matter."""
        return in_blocks(
            lambda a, b: work(slice(a, b), self.rngs[a // self.block]), len(self.known), self.block
        )

    def span(self, rows: slice) -> tuple[np.ndarray, slice]:
        """Where each of these rows starts among their ratings, and where those lie among all."""
        starts = self.places.indptr[rows.start : rows.stop + 1]
        return starts - starts[0], slice(starts[0], starts[-1])

    def design(self, root: np.ndarray) -> np.ndarray:
        """What multiplies the other side's vectors once `root` has whitened them, and then the bias."""
        design = self._design  # reused, because fresh memory costs as much as the product

        def fill(start: int, stop: int) -> None:
            design[start:stop, : len(root)] = self.vectors[start:stop, 1:] @ root[1:] + root[0]
            design[start:stop, len(root)] = self.vectors[start:stop, 0]

        in_blocks(fill, len(design), 2**12)
        return design

    def draw_precision(self, errors: np.ndarray, rng: np.random.Generator) -> None:
        gamma = np.where(self.known, rng.standard_gamma(self.shape + self.counts / 2), self.shape)
        self.sharpness = np.sqrt(gamma / (self.rate + errors / 2), dtype=np.float32)

    def draw_rate(self, rng: np.random.Generator) -> None:
        precision = self.sharpness[self.known].astype(float) ** 2
        self.rate = rng.standard_gamma(1 + self.shape * len(precision)) / (0.1 + precision.sum())

    def draw_prior(self, rng: np.random.Generator) -> np.ndarray:
        """Draw S and W from their matrix-normal inverse-Wishart posterior. Returns a square root of S."""
        traits, size = self.weights.shape
        lower = np.linalg.cholesky(self.gram + np.diag(self.shrinkage[self.groups]))
        explained = solve_triangular(lower, self.moments[:traits], lower=True, check_finite=False)
        scatter = self.moments[traits:] - explained.T @ explained
        scatter += _PRIOR_ROWS * np.diag(self.variances)
        freedom = self.known.sum() + _PRIOR_ROWS + size + 1 - np.arange(size)
        bartlett = np.tril(rng.standard_normal((size, size)), -1) + np.diag(rng.chisquare(freedom) ** 0.5)
        root = np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).T
        noise = rng.standard_normal((traits, size)) @ root.T
        self.weights = solve_triangular(lower.T, explained + noise, check_finite=False)
        self.covariance = root @ root.T
        self.white_weights = self.weights @ np.linalg.inv(root).T
        squares = np.bincount(self.groups, (self.white_weights**2).sum(axis=1))
        self.shrinkage = rng.standard_gamma(3 + np.bincount(self.groups) * size / 2) / (0.1 + squares / 2)
        return root.astype(np.float32)

    def draw_vectors(self, root: np.ndarray, other: "Side", latents: np.ndarray) -> None:
        """Draw each row's whole vector at once, in coordinates where its prior has unit covariance."""
        size, design, weights = len(root), other.design(root), self.white_weights.astype(np.float32)

        def draw(rows: slice, rng: np.random.Generator) -> np.ndarray:
            starts, span = self.span(rows)
            white = padded(len(starts) - 1, size + 1)
            white[:, :size] = self.features[rows] @ weights
            ratings = starts, self.places.indices[span], latents.take(self.places.data[span])
            scratch = padded(CHUNK, size + 1), padded(design.shape[1], size + 1)
            draw_vectors(
                white, size, design, self.sharpness[rows], other.sharpness, *ratings, rng, _HEAT, *scratch
            )
            drawn = white[:, :size] @ root.T
            overshoot = np.float32(_OVERSHOOT) * self.known[rows, None]
            self.vectors[rows] = drawn + overshoot * (drawn - self.vectors[rows])
            return self._moments(rows)

        self.moments = sum(self.in_blocks(draw))

    def spectrum(self, other: "Side") -> np.ndarray:
        """The variance of a typical score before a row's own ratings are seen, by independent direction."""
        x = other.design(np.linalg.cholesky(self.covariance).astype(np.float32))[:, : len(self.covariance)]
        # W was fitted to this row too, so S understates what the other rows leave unknown.
        fitted = np.trace(np.linalg.solve(self.gram + np.diag(self.shrinkage[self.groups]), self.gram))
        leverage = fitted / (self.known.sum() + 1)
        return np.linalg.eigvalsh(x.T * (other.counts / other.counts.sum()) @ x) / (1 - leverage)

    def _gram(self, start: int, stop: int) -> np.ndarray:
        features = self.features[start:stop][self.known[start:stop]].astype(float)
        return features.T @ features

    def _moments(self, rows: slice) -> np.ndarray:
        vectors = self.vectors[rows] * self.known[rows, None]
        return np.vstack([self.features[rows].T @ vectors, vectors.T @ vectors], dtype=float)


class Traits:
    """What a prior mean is regressed on: 1, the log count, patterns of who rated what, and attributes."""

    def learn(
        self, rated: csr_array, attributes: pd.DataFrame | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's standardised traits, and which of the four groups each trait belongs to."""
        self.rarity = np.bincount(rated.indices, minlength=rated.shape[1]).clip(1) ** -0.25
        self.basis = _main_directions(self._weighted(rated), rng)
        groups = self._groups(rated)
        if attributes is not None and (tagged := tags(attributes)[0]).nnz:
            tagged.resize(rated.shape[0], tagged.shape[1])
            groups.append(tagged @ _main_directions(tagged, rng))
        known = (np.diff(rated.indptr) > 0)[:, None]
        group = np.repeat(np.arange(len(groups)), [part.shape[1] for part in groups])
        traits = np.hstack(groups, dtype=np.float32)
        self.centre = np.where(group > 0, traits.mean(axis=0, dtype=float, where=known), 0)
        traits -= self.centre
        squares = np.mean(traits**2, axis=0, dtype=float, where=known)
        self.scale = np.sqrt(np.bincount(group, squares) + 1e-4)[group]
        traits /= self.scale
        return traits, group

    def of_newcomer(self, columns: np.ndarray) -> np.ndarray:
        """The traits of a row with these ratings and average attributes."""
        rated = csr_array((np.ones(len(columns)), columns, [0, len(columns)]), (1, len(self.rarity)))
        own = np.hstack(self._groups(rated))[0]
        return (np.append(own, self.centre[len(own) :]) - self.centre) / self.scale

    def _groups(self, rated: csr_array) -> list[np.ndarray]:
        counts = np.diff(rated.indptr)[:, None]
        return [np.ones(counts.shape), np.log(counts.clip(1)), self._weighted(rated) @ self.basis]

    def _weighted(self, rated: csr_array) -> csr_array:
        x = csr_array((self.rarity[rated.indices], rated.indices, rated.indptr), rated.shape)
        x.data /= np.repeat(x.power(2).sum(axis=1), np.diff(x.indptr)) ** 0.35
        return x.astype(np.float32)


def _main_directions(x: csr_array, rng: np.random.Generator) -> np.ndarray:
    """An orthonormal basis near the top right singular vectors, by subspace iteration."""
    if x.shape[1] <= _PATTERNS:
        return np.eye(x.shape[1], dtype=np.float32)
    basis = rng.standard_normal((x.shape[1], _PATTERNS))
    for _ in range(3):
        basis = x.T @ (x @ basis)
        gram = basis.T @ basis
        gram += 1e-10 * gram.trace() * np.eye(_PATTERNS)  # x may have a lower rank
        basis = basis @ np.linalg.inv(np.linalg.cholesky(gram)).T
    return basis.astype(np.float32)
