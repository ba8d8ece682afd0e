"""Bayesian matrix factorisation of ordered ratings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from recutils.data.attributes import tags
from recutils.data.ratings import Ratings
from recutils.models.base import Count, Model, Whole
from recutils.models.gibbs import CHUNK, draw_latents, draw_vectors
from recutils.models.lanes import padded
from recutils.models.lowrank import LowRank
from recutils.threads import in_blocks, progress

O = dict(
    levels=24,
    windows=8,
    burn=0.2,
    patterns=64,
    nu_u=8.0,
    nu_i=30.0,
    prior=1.0,
    idf=0.25,
    norm=0.5,
    ard=0,
    cuts=0,
    dof=0,
    init=0.1,
    power=3,
)


@dataclass(frozen=True)
class BayesianMF(Model):
    """Salakhutdinov and Mnih (2008)."""

    factors: Count = 30
    samples: Count = 150
    seed: Whole = 0

    def scorer(self, ratings: Ratings) -> "Posterior":
        rng = np.random.default_rng(self.seed)
        rated = ratings.by_user
        levels, values, cuts = _levels(rated.data)
        shape = len(ratings.users) + 1, len(ratings.items) + 1  # the last row stands for an unknown id
        places = csr_array((np.arange(rated.nnz), rated.indices, np.append(rated.indptr, rated.nnz)), shape)
        users = _Side(places, ratings.user_attributes, self.factors, O["nu_u"], rng)
        items = _Side(places.T.tocsr(), ratings.item_attributes, self.factors, O["nu_i"], rng)
        latents, errors = np.zeros((2, rated.nnz), np.float32)
        squares = csr_array((errors, places.indices, places.indptr), shape)
        squares.data = errors
        burn = int(self.samples * O["burn"])
        windows = min(O["windows"], self.samples - burn)
        window = np.arange(self.samples - burn) * windows // (self.samples - burn)
        size = self.factors + 1
        means = [np.zeros((n, windows, size), np.float32) for n in shape]
        seconds = [np.zeros((n, size), np.float32) for n in shape]
        noises = [np.zeros(n) for n in shape]
        left, right = (padded(n, size + 1) for n in shape)
        left[:, size] = right[:, 0] = 1
        for sweep in progress(range(self.samples), "sampling"):
            left[:, :size] = users.vectors
            right[:, 1:size], right[:, size] = items.vectors[:, 1:], items.vectors[:, 0]

            def draw(a: int, b: int, rng: np.random.Generator) -> None:
                starts = places.indptr[a : b + 1]
                uniform = rng.random(starts[-1] - starts[0], np.float32)
                draw_latents(
                    left[a:b],
                    right,
                    users.sharpness[a:b],
                    items.sharpness,
                    starts,
                    places.indices,
                    levels,
                    cuts,
                    uniform,
                    latents,
                    errors,
                )

            users.in_blocks(draw)
            users.draw_noise(squares @ items.sharpness**2, rng, True)
            items.draw_noise(squares.T @ users.sharpness**2, rng, False)
            users.draw(items, latents, rng)
            items.draw(users, latents, rng)
            if O["cuts"] and sweep > 2:
                pick = rng.integers(0, len(ratings), 20000)
                u, i = ratings.user[pick], ratings.item[pick]
                m = np.einsum("ij,ij->i", left[u], right[i])
                s = users.sharpness[u] * items.sharpness[i]
                z = (cuts[1:-1, None] - m) * s
                lv = np.searchsorted((values[1:] + values[:-1]) / 2, ratings.value[pick])
                seen = np.cumsum(np.bincount(lv, minlength=len(values)))[:-1] / len(pick)
                cuts[1:-1] += O["cuts"] * (seen - ndtr(z).mean(1)) / (s * np.exp(-z * z / 2) * 0.4).mean(1)
            if sweep >= burn:
                w = window[sweep - burn]
                for side, mean, second, noise in zip((users, items), means, seconds, noises):
                    mean[:, w] += side.vectors / np.float32(np.sum(window == w))
                    second += side.vectors**2 / np.float32(len(window))
                    noise += side.sharpness**-2.0 / len(window)
        doubts = [(s - (m**2).mean(1)) for s, m in zip(seconds, means)]
        doubts = [
            d[:, 0] + d[:, 1:] @ np.average(s[:, 1:], 0, side.counts)
            for d, s, side in zip(doubts, seconds[::-1], (items, users))
        ]
        p, q = means
        P = np.column_stack(
            [p[:, :, 0].mean(1), np.ones(len(p), np.float32), p[:, :, 1:].reshape(len(p), -1) / windows]
        )
        Q = np.column_stack(
            [np.ones(len(q), np.float32), q[:, :, 0].mean(1), q[:, :, 1:].reshape(len(q), -1)]
        )
        self_ = Posterior(P, Q, noises, doubts, values, cuts)
        self_.debug = users.shrinkage[[0, 1, 2, -1]], items.shrinkage[[0, 1, 2, -1]], cuts
        return self_


def _levels(ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distinct, counts = np.unique(ratings, return_counts=True)
    group = np.arange(len(distinct))
    if len(distinct) > O["levels"]:
        middle = ndtri((np.cumsum(counts) - counts / 2) / len(ratings))
        group = np.unique(np.floor(middle * O["levels"] / 6), return_inverse=True)[1]
    sizes = np.bincount(group, counts)
    cuts = ndtri(np.append(0, np.cumsum(sizes)) / len(ratings)).clip(-30, 30)
    return (
        group[np.searchsorted(distinct, ratings)].astype(np.uint8),
        np.bincount(group, counts * distinct) / sizes,
        cuts,
    )


def _patterns(x: csr_array, rng: np.random.Generator) -> np.ndarray:
    basis = rng.standard_normal((x.shape[1], O["patterns"]))
    for _ in range(O["power"]):
        basis = x.T @ (x @ basis)
        gram = basis.T @ basis
        basis = (
            basis
            @ np.linalg.inv(np.linalg.cholesky(gram + (1e-9 * gram.trace() + 1e-30) * np.eye(len(gram)))).T
        )
    return basis


class _Side:
    def __init__(
        self,
        places: csr_array,
        attributes: pd.DataFrame | None,
        factors: int,
        nu: float,
        rng: np.random.Generator,
    ) -> None:
        self.places, self.nu = places, nu
        n = places.shape[0]
        self.counts = np.diff(places.indptr)
        known = self.counts > 0
        idf = np.maximum(np.bincount(places.indices, minlength=places.shape[1]), 1.0) ** -O["idf"]
        x = csr_array((idf[places.indices], places.indices, places.indptr), places.shape)
        x.data /= np.repeat(x.power(2).sum(1), self.counts) ** O["norm"]
        groups = [np.log(np.maximum(self.counts, 1))[:, None], x @ _patterns(x, rng)]
        if attributes is not None:
            t = tags(attributes)[0]
            t.resize(n, t.shape[1])
            groups.append(t.toarray() if t.shape[1] <= O["patterns"] else t @ _patterns(t, rng))
        groups = [g - g[known].mean(0) for g in groups if g.shape[1]]
        groups = [np.ones((n, 1))] + [g / (np.sqrt((g[known] ** 2).sum(1).mean()) + 1e-6) for g in groups]
        self.group = np.repeat(np.arange(len(groups)), [g.shape[1] for g in groups])
        self.features = np.hstack(groups, dtype=np.float32)
        self.known = known.astype(np.float32)[:, None]
        f = self.features[known].astype(float)
        self.gram = f.T @ f
        self.shrinkage = np.bincount(self.group)[self.group].astype(float)
        self.vectors = O["init"] * rng.standard_normal((n, factors + 1), np.float32)
        self.sharpness = np.ones(n, np.float32)
        self.rate = nu
        self.block = max(128, -(-n // 16))
        self.rngs = rng.spawn(-(-n // self.block))

    def in_blocks(self, work):
        return in_blocks(lambda a, b: work(a, b, self.rngs[a // self.block]), len(self.vectors), self.block)

    def draw_noise(self, squares: np.ndarray, rng: np.random.Generator, free: bool) -> None:
        precision = rng.standard_gamma(self.nu + self.counts / 2) / (self.rate + squares / 2)
        if free:
            known = self.counts > 0
            self.rate = rng.standard_gamma(1 + self.nu * known.sum()) / (0.1 + precision[known].sum())
        self.sharpness = np.sqrt(precision, dtype=np.float32)

    def draw(self, other: "_Side", latents: np.ndarray, rng: np.random.Generator) -> None:
        size = self.vectors.shape[1]
        v = self.vectors * self.known
        lower = np.linalg.cholesky(self.gram + np.diag(self.shrinkage))
        half = solve_triangular(lower, self.features.T @ v, lower=True)
        scatter = v.T @ v - half.T @ half + np.diag([0.2] + [O["prior"]] * (size - 1)) * (1 + O["dof"])
        bartlett = np.tril(rng.standard_normal((size, size)), -1) + np.diag(
            np.sqrt(rng.chisquare(self.known.sum() + size + 1 + O["dof"] - np.arange(size)))
        )
        root = np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).T
        w = solve_triangular(lower.T, half @ np.linalg.inv(root).T + rng.standard_normal(half.shape))
        g = self.group
        self.shrinkage = (
            rng.standard_gamma(1 + np.bincount(g) * size / 2) / (0.1 + np.bincount(g, (w**2).sum(1)) / 2)
        )[g]
        if O["ard"]:
            self.shrinkage = rng.standard_gamma(1 + size / 2, len(g)) / (0.01 + (w**2).sum(1) / 2)
        root, w = root.astype(np.float32), w.astype(np.float32)
        design = padded(len(other.vectors), size + 1)
        design[:, :size] = other.vectors[:, 1:] @ root[1:] + root[0]
        design[:, size] = other.vectors[:, 0]
        places = self.places
        latents = latents[places.data]

        def draw(a: int, b: int, rng: np.random.Generator) -> None:
            white = padded(b - a, size + 1)
            white[:, :size] = self.features[a:b] @ w
            draw_vectors(
                white,
                size,
                design,
                self.sharpness[a:b],
                other.sharpness,
                places.indptr[a : b + 1],
                places.indices,
                latents,
                rng,
                padded(CHUNK, size + 1),
                padded(design.shape[1], size + 1),
            )
            self.vectors[a:b] = white[:, :size] @ root.T

        self.in_blocks(draw)


@dataclass(eq=False, repr=False)
class Posterior(LowRank):
    noises: list
    doubts: list
    values: np.ndarray
    cuts: np.ndarray

    scores_cold = True

    def _sd(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.sqrt(
            self.noises[0][users] * self.noises[1][items] + self.doubts[0][users] + self.doubts[1][items]
        )

    def _expected(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        return self.values[0] + sum(
            (step * ndtr((mean - cut) / sd) for step, cut in zip(np.diff(self.values), self.cuts[1:-1])),
            0 * mean,
        )

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._expected(super().pairs(users, items), self._sd(users, items))

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self._expected(super().rows(users), self._sd(users[:, None], np.arange(self.n_items)))

    def spread(self, users: np.ndarray, items: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        mean, reach = super().pairs(users, items), ndtri(0.5 + level / 2) * self._sd(users, items)
        return tuple(
            self.values[np.searchsorted(self.cuts[1:-1], end)] for end in (mean - reach, mean + reach)
        )
