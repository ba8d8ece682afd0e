"""Ratings as the strengths that the ranking models learn from."""

import numpy as np
from scipy.sparse import csr_array

from recutils.data.ratings import Ratings


def liking(values: np.ndarray, scale: tuple[float, float], emphasis: float) -> np.ndarray:
    """`(r / 5) ** emphasis`, with r the rating moved to a scale of 1 to 5. Emphasis 0 makes every one 1."""
    low, high = scale
    shortfall = (high - np.clip(values, low, high)) / (high - low or 1)
    return ((1 - 0.8 * shortfall) ** emphasis).astype(np.float32)


def liking_matrix(ratings: Ratings, emphasis: float) -> csr_array:
    rated = ratings.by_user
    return csr_array((liking(rated.data, ratings.scale, emphasis), rated.indices, rated.indptr), rated.shape)
