"""Study 4's attacks. Each gets noisy ratings and the noise's sd, and estimates the true ratings."""

import numpy as np

from recutils.data.noise import perturb
from recutils.data.ratings import Ratings
from recutils.models.base import Model
from recutils.models.baselines import Baseline
from recutils.models.svd import PureSVD


def take_as_given(noisy: Ratings, sd: float) -> np.ndarray:
    """No attack: the noisy values, held inside the scale."""
    return noisy.value.clip(*noisy.scale)


def posterior_mean(noisy: Ratings, sd: float, model: Model) -> np.ndarray:
    """Each value less the part of its residual under the model that is expected to be the added noise."""
    residuals = noisy.value - model.fit(noisy).scorer.pairs(noisy.user, noisy.item)
    # In a Gaussian model this covariance, unlike the residuals' own variance, is not shrunk by the fit.
    variance = np.mean(residuals * (noisy.value - noisy.mean))
    share_of_noise = sd**2 / max(variance, sd**2, 1e-12)
    return (noisy.value - share_of_noise * residuals).clip(*noisy.scale)


def spectral_filter(noisy: Ratings, sd: float, factors: int = 30) -> np.ndarray:
    """Biases, plus the singular directions of the rest that outgrow the noise (Kargupta et al. 2003).

    The textbook bound on the noise's spectrum assumes a full table, so it is simulated on this one's pattern.
    """
    biases = Baseline().scorer(noisy).pairs(noisy.user, noisy.item)
    residuals = noisy.with_values(noisy.value - biases)
    pure_noise = perturb(noisy.with_values(np.zeros(len(noisy))), sd, seed=1)
    largest_of_noise = np.linalg.norm(PureSVD(1).scorer(pure_noise).user_vectors)
    svd = PureSVD(factors).scorer(residuals)
    singular_values = np.linalg.norm(svd.user_vectors, axis=0)
    svd.user_vectors[:, singular_values <= largest_of_noise] = 0
    return (biases + svd.pairs(noisy.user, noisy.item)).clip(*noisy.scale)
