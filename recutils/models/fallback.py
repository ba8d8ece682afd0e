"""What stands in where a scorer has no opinion."""

import numpy as np

from recutils.data.ratings import Ratings

NO_OPINION = np.float32(-1e30)  # in a ranking, a score at or under this is a fallback


def fallback_ratings(train: Ratings, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """For each pair of codes, the item's mean rating, else the user's, else the global one.

    Events have no rating to fall back on, and get 0.
    """
    if train.is_events:
        return np.zeros(len(items))
    item_means = np.append(train.item_means, np.nan)[items]  # the extra entry serves code -1
    user_means = np.append(train.user_means, np.nan)[users]
    return np.nan_to_num(np.where(np.isnan(item_means), user_means, item_means), nan=train.mean)


def fallback_scores(train: Ratings) -> np.ndarray:
    """For each item, a score under any real one that puts the most rated items first."""
    most = 1e7  # keeps the scores between float32's limit and NO_OPINION
    return (NO_OPINION * most / (1.0 + train.item_counts).clip(max=most)).astype(np.float32)
