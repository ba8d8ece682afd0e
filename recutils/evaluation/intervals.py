"""95% intervals from resampling users.

Every estimate gives a user the same Poisson weight in the same draw, so any two estimates on the same
users are paired, and the interval of `a - b` is simply the spread of the difference of their draws.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

DRAWS = 1000
GROUPS = (
    2048  # users are hashed into this many groups and drawn by group, so the cost is the same at any size
)
FEWEST_USERS = 5  # with fewer there is no interval


@dataclass(frozen=True, eq=False)
class Estimate:
    """A measured value and its resampled draws. Arithmetic applies to both."""

    samples: np.ndarray  # the value, then the draws

    @property
    def value(self) -> float:
        return float(self.samples[0])

    @property
    def low(self) -> float:
        return self._quantile(0.025)

    @property
    def high(self) -> float:
        return self._quantile(0.975)

    def _quantile(self, share: float) -> float:
        draws = self.samples[1:][np.isfinite(self.samples[1:])]
        return float(np.quantile(draws, share)) if len(draws) > DRAWS / 2 else np.nan

    def __add__(self, other: Any) -> "Estimate":
        return Estimate(self.samples + getattr(other, "samples", other))

    def __sub__(self, other: Any) -> "Estimate":
        return Estimate(self.samples - getattr(other, "samples", other))

    def __truediv__(self, number: float) -> "Estimate":
        return Estimate(self.samples / number)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.samples)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return interval_text(self.value, self.low, self.high)


def interval_text(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return "–"
    digits = 3 if abs(value) < 10 else 1
    return f"{value:z.{digits}f}" + ("" if np.isnan(low) else f" [{low:z.{digits}f}, {high:z.{digits}f}]")


def exact(value: float = np.nan) -> Estimate:
    """A value with no interval; by default, one that was not measured."""
    return Estimate(np.append(value, np.full(DRAWS, np.nan)))


@cache
def _weights() -> np.ndarray:
    draws = np.random.default_rng(0).poisson(1, (GROUPS, DRAWS))
    return np.column_stack([np.ones(GROUPS), draws])


def _groups(users: Any) -> np.ndarray:
    return (pd.util.hash_array(np.asarray(users)) % GROUPS).astype(np.int32)


def _widening(count: int) -> float:
    """A resample of few things spreads too little. This makes it as wide as Student's interval."""
    return np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / 1.96


def _estimate(samples: np.ndarray, groups: np.ndarray) -> Estimate:
    count = int(np.count_nonzero(np.bincount(groups)))
    if count < FEWEST_USERS:
        return exact(samples[0])
    return Estimate(samples[0] + _widening(count) * (samples - samples[0]))


def ratio(users: Any, top: Any, bottom: Any = 1.0) -> Estimate:
    """`sum(top) / sum(bottom)` over rows that belong to these users. By default, the mean of `top`."""
    groups = _groups(users)
    sums = [
        np.bincount(groups, np.broadcast_to(np.asarray(x, float), len(groups)), GROUPS) for x in (top, bottom)
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        return _estimate(np.divide(*(sums @ _weights())), groups)


def distinct(users: Any, items: np.ndarray) -> Estimate:
    """The number of different items among these rows."""
    groups, rows = _groups(users), pd.factorize(items)[0]
    reach = csr_array((np.ones(len(rows), np.float32), (rows, groups)), (rows.max(initial=0) + 1, GROUPS))
    counts = np.count_nonzero(reach @ _weights().astype(np.float32), axis=0).astype(float)
    counts[1:] += counts[0] - counts[1:].mean()  # a resample can only lose items, so only its spread is used
    return _estimate(counts, groups)


def combine(how: Callable[..., np.ndarray], estimates: Iterable[Estimate]) -> Estimate:
    """A NumPy reduction, such as `np.mean` or `np.median`, of the estimates that were measured."""
    measured = [estimate.samples for estimate in estimates if not np.isnan(estimate.value)]
    return Estimate(how(measured, axis=0)) if measured else exact()


def over_runs(estimates: Iterable[Estimate]) -> Estimate:
    """The mean of repeated runs, with the runs resampled as well as the users."""
    samples = np.array([estimate.samples for estimate in estimates])
    picks = np.random.default_rng(0).integers(len(samples), size=samples.shape)
    picks[:, 0] = np.arange(len(samples))
    mean, resampled = samples.mean(axis=0), np.take_along_axis(samples, picks, axis=0).mean(axis=0)
    return Estimate(mean + _widening(max(len(samples), 2)) * (resampled - mean))


def weakest(margins: Iterable[Estimate]) -> Estimate:
    """The margin that decides whether all are positive: one that is surely negative, else the least sure."""
    measured = [margin for margin in margins if not np.isnan(margin.value)]
    refuted = [margin for margin in measured if margin.high < 0]
    return (
        min(refuted, key=float) if refuted else min(measured, key=lambda margin: margin.low, default=exact())
    )


def lead(scores: pd.Series, name: Any) -> Estimate:
    """How far the named score is above all the others, by its weakest margin. Negate errors first."""
    return weakest(scores[name] - other for other in scores.drop(name))


def rank_correlation(first: Iterable[Estimate], second: Iterable[Estimate]) -> Estimate:
    """Spearman's correlation between two measures of the same things."""
    pairs = [
        (a.samples, b.samples) for a, b in zip(first, second, strict=True) if not np.isnan(a.value + b.value)
    ]
    if len(pairs) < 3:
        return exact()
    x, y = (
        pd.DataFrame(np.array(side)).rank().to_numpy() - (len(pairs) + 1) / 2
        for side in zip(*pairs, strict=True)
    )
    with np.errstate(invalid="ignore"):
        return Estimate((x * y).sum(axis=0) / np.sqrt((x * x).sum(axis=0) * (y * y).sum(axis=0)))
