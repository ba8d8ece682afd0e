"""Noise added to ratings, and attacks that measure how little it hides.

Who rated what stays exposed, and none of this is differential privacy.
"""

import numpy as np

from recutils.data.ratings import Ratings
from recutils.models.base import Model
from recutils.models.baselines import Baseline
from recutils.models.svd import PureSVD


def perturb(ratings: Ratings, sd: float, seed: int | None = None) -> Ratings:
    """Add Gaussian noise, unclipped. Give a seed only in experiments: whoever has it can undo the noise."""
    if not 0 <= sd < np.inf:
        raise ValueError(f"sd must be a number from 0, not {sd}.")
    return ratings.with_values(ratings.value + np.random.default_rng(seed).normal(0, sd, len(ratings)))


def take_as_given(noisy: Ratings, sd: float) -> np.ndarray:
    """No attack: the noisy values, held inside the scale."""
    return noisy.value.clip(*noisy.scale)


def posterior_mean(noisy: Ratings, sd: float, model: Model) -> np.ndarray:
    """Each value less the share of its residual under the model that is expected to be the added noise."""
    residuals = noisy.value - model.fit(noisy).scorer.pairs(noisy.user, noisy.item)
    # In a Gaussian model this covariance, unlike the residuals' own variance, is not shrunk by the fit.
    variance = np.mean(residuals * (noisy.value - noisy.mean))
    return (noisy.value - sd**2 / max(variance, sd**2, 1e-12) * residuals).clip(*noisy.scale)


def spectral_filter(noisy: Ratings, sd: float, most: int = 30) -> np.ndarray:
    """Biases, plus the singular directions of the rest that outgrow the noise (Kargupta et al. 2003).

    The textbook bound on the noise's spectrum assumes a full table, so it is simulated on this one's pattern.
    """
    biases = Baseline().scorer(noisy).pairs(noisy.user, noisy.item)
    rest = noisy.with_values(noisy.value - biases)
    pure_noise = perturb(noisy.with_values(0 * biases), sd, seed=1)
    bound = np.linalg.norm(PureSVD(1).scorer(pure_noise).user_vectors)
    spectrum = PureSVD(most).scorer(rest)
    spectrum.user_vectors[:, np.linalg.norm(spectrum.user_vectors, axis=0) <= bound] = 0
    return (biases + spectrum.pairs(noisy.user, noisy.item)).clip(*noisy.scale)
