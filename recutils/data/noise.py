"""Noise added to ratings."""

import numpy as np

from recutils.data.ratings import Ratings


def perturb(ratings: Ratings, sd: float, seed: int | None = None) -> Ratings:
    """Add Gaussian noise to every rating. Who rated what stays exposed: this is not differential privacy.

    Args:
        ratings: The true ratings.
        sd: The noise's standard deviation, in the ratings' units.
        seed: None draws fresh entropy. Give a seed only in experiments: whoever has it can undo the noise.

    Returns:
        The noisy ratings, which may lie outside the scale.
    """
    ratings.require_ratings("Adding noise")
    if not 0 <= sd < np.inf:
        raise ValueError(f"sd must be a number from 0, not {sd}.")
    return ratings.with_values(ratings.value + np.random.default_rng(seed).normal(0, sd, len(ratings)))
