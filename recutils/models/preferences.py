"""Ratings as the preferences that the ranking models learn from."""

import numpy as np
from scipy.sparse import csr_array

from recutils.data.matrices import with_values


def preference_matrix(ratings: csr_array, scale: tuple[float, float], emphasis: float) -> csr_array:
    """Replace each rating by `(r / 5) ** emphasis`, where r is the rating moved to a scale of 1 to 5.

    The top rating gives 1. With an emphasis of 0 every rating does, which makes the data binary.
    """
    low, high = scale
    below_top = (high - np.clip(ratings.data, low, high)) / (high - low or 1)  # from 0 to 1
    preferences = (1 - 0.8 * below_top) ** emphasis
    return with_values(ratings, preferences.astype(np.float32))
