"""Bayesian matrix factorisation of ordered ratings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from recutils.data.ratings import Ratings
from recutils.errors import require_memory
from recutils.models.base import Count, Model, Whole
from recutils.models.gibbs import Chain, Side
from recutils.models.gibbs_kernels import expect
from recutils.models.lowrank import LowRank
from recutils.threads import progress

_LEVELS = 48  # more distinct ratings than this are grouped
_WINDOWS = 10
_BURN_IN = 0.15


@dataclass(frozen=True)
class BayesianMF(Model):
    """Matrix factorisation by Gibbs sampling, with nothing to tune (Salakhutdinov and Mnih 2008).

        z_ui ~ N(b_u + b_i + p_u . q_i, 1 / (t_u t_i))    and    r_ui = the level whose cuts enclose z_ui
        (b_u, p_u) ~ N(W' f_u, S), and likewise for items

    Only the order of the ratings enters (Albert and Chib 1993), so any scale will do. Each user and item
    has its own precision t. The traits f describe who rated what in the training data, and any
    attributes. W, S and the strength of their priors are sampled too. A prediction is the expected rating.

    `samples` counts every sweep, of which the first 15% are burn-in.
    """

    factors: Count = 30
    samples: Count = 150
    seed: Whole = 0

    def scorer(self, ratings: Ratings) -> "Posterior":
        size = 12 * _WINDOWS * self.factors * (sum(ratings.shape) + self.factors) + 40 * len(ratings)
        require_memory(size, f"BayesianMF with {self.factors:,} factors", "fewer factors or BiasedMF")
        levels = Levels(ratings.by_user.data)
        chain = Chain(ratings, levels.of(ratings.by_user.data), levels.cuts, self.factors, self.seed)
        burn_in = int(_BURN_IN * self.samples)
        kept = self.samples - burn_in
        windows = np.arange(kept) * min(_WINDOWS, kept) // kept
        users, items = (Summary(side, np.bincount(windows)) for side in (chain.users, chain.items))
        for sweep in progress(range(self.samples), "sampling"):
            chain.sweep()
            if sweep >= burn_in:
                users.add(windows[sweep - burn_in])
                items.add(windows[sweep - burn_in])
        return Posterior(users, items, levels)


class Levels:
    """The ratings' ordered levels, and cuts that give each level its share of a standard normal."""

    def __init__(self, ratings: np.ndarray) -> None:
        distinct, counts = np.unique(ratings, return_counts=True)
        level = np.arange(len(distinct))
        if len(distinct) > _LEVELS:  # equal steps of the latent value, from -3 to 3
            middles = ndtri((np.cumsum(counts) - counts / 2) / len(ratings)).clip(-3, 3)
            level = np.unique(np.round(middles * (_LEVELS - 2) / 6), return_inverse=True)[1]
        sizes = np.bincount(level, counts)
        self.values = np.bincount(level, counts * distinct.astype(float)) / sizes
        self.cuts = ndtri(np.append(0, np.cumsum(sizes)) / len(ratings)).clip(-30, 30)
        self.middles = ndtri((np.cumsum(sizes) - sizes / 2) / len(ratings))
        self._borders = (distinct[1:] / 2 + distinct[:-1].astype(float) / 2)[np.diff(level) > 0]

    def of(self, ratings: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._borders, ratings).astype(np.uint8)


class Summary:
    """One side's draws, averaged within windows of sweeps.

    Factors rotate slowly along a chain, so one average would blur them, and keeping every draw would
    take too much memory. Within a window they barely turn.
    """

    def __init__(self, side: Side, lengths: np.ndarray) -> None:
        rows, size = side.vectors.shape
        self.side, self.lengths = side, lengths.tolist()
        self.vectors = np.zeros((len(lengths), rows, size), np.float32)
        self.weights = np.zeros((len(lengths), *side.weights.shape))
        self.covariance = np.zeros((len(lengths), size, size))
        self.noise = np.zeros(rows)

    def add(self, window: int) -> None:
        self.vectors[window] += self.side.vectors / self.lengths[window]
        self.weights[window] += self.side.weights / self.lengths[window]
        self.covariance[window] += self.side.covariance / self.lengths[window]
        self.noise += self.side.sharpness**-2 / sum(self.lengths)

    def doubt(self, other: "Summary") -> np.ndarray:
        """The variance that uncertainty about each row adds to a typical score."""
        places = self.side.places
        weights = csr_array((1 / other.noise[places.indices], places.indices, places.indptr), places.shape)
        return _doubt(self.side.spectrum(other.side), weights.sum(axis=1) / self.noise)


def _doubt(spectrum: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """What is left of the prior variance after ratings of this total precision."""
    return (spectrum / (1 + np.multiply.outer(precision, spectrum))).sum(axis=-1)


def _side_by_side(vectors: np.ndarray, bias_column: int) -> np.ndarray:
    """Windows by rows by (bias, factors) as one vector a row, so that products average over the windows."""
    windows, rows, size = vectors.shape
    joined = np.ones((rows, 2 + windows * (size - 1)), np.float32)
    joined[:, bias_column] = vectors[:, :, 0].mean(axis=0)
    for window, part in enumerate(np.split(joined[:, 2:], windows, axis=1)):
        part[:] = vectors[window, :, 1:] / windows**0.5
    return joined


class Posterior(LowRank):
    """A normal distribution for each pair's latent value, whose mean is the product of the vectors."""

    scores_cold = True

    def __init__(self, users: Summary, items: Summary, levels: Levels) -> None:
        super().__init__(_side_by_side(users.vectors, 0), _side_by_side(items.vectors, 1))
        self.user_noise, self.user_doubt = users.noise, users.doubt(items)
        self.item_noise, self.item_doubt = items.noise, items.doubt(users)
        self.traits, self.weights, self.covariance = users.side.traits, users.weights, users.covariance
        self.spectrum, self.levels = users.side.spectrum(items.side), levels

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._expected(super().pairs(users, items), self._variance(users, items))

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self._expected(super().rows(users), self._variance(users[:, None], slice(-1)))

    def tiles(self, users: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for first, mean in super().tiles(users):
            yield (
                first,
                self._expected(mean, self._variance(users[:, None], slice(first, first + mean.shape[1]))),
            )

    def spread(self, users: np.ndarray, items: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """A level is inside when its middle is, so that coverage is close to `level` even on five stars."""
        mean, variance = super().pairs(users, items), self._variance(users, items)
        reach = ndtri(0.5 + level / 2) * np.sqrt(variance)
        low, high = np.interp([mean - reach, mean + reach], self.levels.middles, self.levels.values)
        expected = self._expected(mean, variance)
        return np.minimum(low, expected), np.maximum(high, expected)

    def fold_in(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        """The person's most probable vector in each window, by EM over the latent values."""
        windows, size, _ = self.covariance.shape
        x = np.ones((windows, len(items), size))
        x[:, :, 1:] = np.split(self.item_vectors[items, 2:] * windows**0.5, windows, axis=1)
        sd = np.sqrt(self.user_noise[-1] * self.item_noise[items] + self.item_doubt[items])
        x /= sd[:, None]
        gain = np.linalg.solve(np.linalg.inv(self.covariance) + x.mT @ x, x.mT)
        level = self.levels.of(ratings)
        cuts = (self.levels.cuts[[level, level + 1]] - self.item_vectors[items, 1]) / sd
        vectors = prior = (self.traits.of_newcomer(items) @ self.weights)[:, :, None]
        for _ in range(20):
            mean = (x @ vectors).mean(axis=0)[:, 0]
            latents = mean + _truncated_mean(*(cuts - mean))
            vectors = prior + gain @ (latents[:, None] - x @ prior)
        doubt = _doubt(self.spectrum, np.sum(sd**-2))
        variance = self.user_noise[-1] * self.item_noise[:-1] + doubt + self.item_doubt[:-1]
        return self._expected(self.scores_of(_side_by_side(vectors.mT, 0))[0], variance)

    def item_tastes(self) -> np.ndarray:
        tastes = self.item_vectors[:, 2:]
        return tastes - tastes.mean(axis=0)

    def _variance(self, users: np.ndarray, items: np.ndarray | slice) -> np.ndarray:
        variance = self.user_noise[users] * self.item_noise[items]
        variance += self.user_doubt[users]
        variance += self.item_doubt[items]
        return variance

    def _expected(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return expect(mean.ravel(), variance.ravel(), self.levels.cuts, self.levels.values).reshape(
            mean.shape
        )


def _truncated_mean(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The mean of a standard normal between the bounds. Far out in a tail, the nearer bound."""
    density = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / np.sqrt(2 * np.pi)
    return np.clip(density / np.maximum(ndtr(high) - ndtr(low), 1e-12), low, high)
