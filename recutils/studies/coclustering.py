"""Study 2's views inside a co-clustering."""

from typing import cast

import numpy as np
import pandas as pd

from recutils.evaluation.metrics import Metric
from recutils.evaluation.outcome import ModelOutcome, Outcome, by_user
from recutils.evaluation.scoring import Models, Splits, evaluate
from recutils.models.coclustering import CoClusteringScorer
from recutils.models.fitted import Fitted

FEWEST_USERS = 5  # behind any mean that is shown, so that it is nobody's own rating


def _clusters(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    scorer = cast(CoClusteringScorer, fitted.scorer)
    return scorer.user_clusters, scorer.item_clusters


def _has_an_empty_cell(outcome: Outcome) -> pd.Series:
    """For each test rating: whether scheme 6's UH or GV has no training rating behind it."""
    train, test = outcome.train, outcome.test
    user_clusters, item_clusters = _clusters(cast(ModelOutcome, outcome).fitted)
    has_uh = np.zeros((len(train.users), item_clusters.max() + 1), bool)
    has_uh[train.user, item_clusters[train.item]] = True
    has_gv = np.zeros((len(train.items), user_clusters.max() + 1), bool)
    has_gv[train.item, user_clusters[train.user]] = True
    filled = has_uh[test.user, item_clusters[test.item]] & has_gv[test.item, user_clusters[test.user]]
    return by_user(test.user, empty=~filled)["empty"]


def clustering_errors(models: Models, splits: Splits) -> pd.DataFrame:
    """RMSE, MAE, and the share of test ratings whose UH or GV cell is `empty` in training."""
    return evaluate(models, splits, ["RMSE", "MAE", Metric("empty", _has_an_empty_cell, False)])


def reordered_matrix(fitted: Fitted, clustered: bool = True, pixels: int = 80) -> np.ndarray:
    """Mean ratings in bands of users and items, sorted by cluster or else shuffled.

    A pixel is NaN where too few users stand behind it.
    """
    train = fitted.train
    size = int(np.clip(np.sqrt(len(train) / 30), 2, pixels))

    def band_of_each_rating(codes: np.ndarray, counts: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        cluster_means = pd.Series(train.value).groupby(clusters[codes]).mean().reindex(clusters).to_numpy()
        shuffle = np.random.default_rng(0).random(len(clusters))
        order = np.lexsort((shuffle, cluster_means * clustered))
        widths = np.sqrt(counts[order])  # so that every band has both many members and many ratings
        bands = np.empty(len(clusters), int)
        bands[order] = (np.cumsum(widths) - widths) * size // widths.sum()
        return bands[codes]

    user_clusters, item_clusters = _clusters(fitted)
    rows = band_of_each_rating(train.user, train.user_counts, user_clusters)
    columns = band_of_each_rating(train.item, train.item_counts, item_clusters)
    cells = pd.DataFrame({"user": train.user, "rating": train.value}).groupby([rows, columns])
    means = cells["rating"].mean().where(cells["user"].nunique() >= FEWEST_USERS)
    return means.unstack().reindex(index=range(size), columns=range(size)).to_numpy()


def cluster_titles(fitted: Fitted, clusters: int = 8, titles: int = 4) -> pd.DataFrame:
    """The most rated titles of the most rated item clusters, which are numbered from 1."""
    by_cluster = _well_rated_items(fitted).groupby("cluster")
    summary = pd.DataFrame(
        {
            "ratings": by_cluster["ratings"].sum(),
            "titles": by_cluster["title"].agg(lambda names: "; ".join(names.head(titles))),
        }
    )
    largest = summary.nlargest(clusters, "ratings")
    return largest.set_axis(range(1, len(largest) + 1))


def togetherness(fitted: Fitted, pattern: str) -> str | None:
    """Whether the titles that match are in "one cluster" or "split". None if fewer than three match."""
    items = _well_rated_items(fitted)
    clusters = items.loc[items["title"].str.contains(pattern), "cluster"]
    if len(clusters) < 3:
        return None
    return "one cluster" if clusters.nunique() == 1 else "split"


def _well_rated_items(fitted: Fitted) -> pd.DataFrame:
    """Items that enough users rated, the most rated first."""
    train = fitted.train
    _, item_clusters = _clusters(fitted)
    items = pd.DataFrame({"title": train.titles, "ratings": train.item_counts, "cluster": item_clusters})
    return items[items["ratings"] >= FEWEST_USERS].sort_values("ratings", ascending=False, kind="stable")
