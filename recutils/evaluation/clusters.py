"""Study 2's looks inside a co-clustering."""

from typing import cast

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings
from recutils.evaluation.scoring import Models, Parts, Splits, error_rows, error_summary, score_table
from recutils.models.coclustering import CoClusters
from recutils.models.fitted import Fitted

FEWEST_USERS = 5  # behind any mean that is shown, so that it is nobody's own rating


def _clusters(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    scorer = cast(CoClusters, fitted.scorer)
    return scorer.user_clusters, scorer.item_clusters


def _rows(fitted: Fitted, test: Ratings) -> Parts:
    (g, h), train = _clusters(fitted), fitted.train
    within_user, within_item = np.zeros((len(g), h.max() + 1), bool), np.zeros((len(h), g.max() + 1), bool)
    within_user[train.user, h[train.item]] = within_item[train.item, g[train.user]] = True
    filled = within_user[test.user, h[test.item]] & within_item[test.item, g[test.user]]
    return {"errors": error_rows(fitted, test)["errors"].assign(empty=~filled)}


def clustering_errors(models: Models, splits: Splits) -> pd.DataFrame:
    """Rating errors, and the share of test cases whose UH or GV cell is `empty` in training."""
    return score_table(models, splits, _rows, error_summary)


def reordered_matrix(fitted: Fitted, clustered: bool = True, pixels: int = 80) -> np.ndarray:
    """Mean ratings in bands of users and items, by cluster or else shuffled. NaN where too few rated."""
    train, bands = fitted.train, []
    size = int(np.clip(np.sqrt(len(train) / 30), 2, pixels))
    for codes, counts, cluster in zip(
        (train.user, train.item), (train.user_counts, train.item_counts), _clusters(fitted), strict=True
    ):
        level = pd.Series(train.value).groupby(cluster[codes]).mean().reindex(cluster).to_numpy()
        order = np.lexsort((np.random.default_rng(0).random(len(cluster)), level * clustered))
        band = np.empty(len(cluster), int)
        widths = np.sqrt(counts[order])  # so that every band has both many members and many ratings
        band[order] = (np.cumsum(widths) - widths) * size // widths.sum()
        bands.append(band[codes])
    cells = pd.DataFrame({"user": train.user, "rating": train.value}).groupby(bands)
    means = cells["rating"].mean().where(cells["user"].nunique() >= FEWEST_USERS)
    return means.unstack().reindex(index=range(size), columns=range(size)).to_numpy()


def _items(fitted: Fitted) -> pd.DataFrame:
    """Items that enough users rated, the most rated first."""
    train = fitted.train
    items = pd.DataFrame(
        {"title": train.titles, "ratings": train.item_counts, "cluster": _clusters(fitted)[1]}
    )
    return items[items["ratings"] >= FEWEST_USERS].sort_values("ratings", ascending=False, kind="stable")


def cluster_titles(fitted: Fitted, clusters: int = 8, titles: int = 4) -> pd.DataFrame:
    """The most rated titles of the most rated item clusters."""
    table = _items(fitted).groupby("cluster")
    summary = table.agg(ratings=("ratings", "sum"), titles=("title", lambda names: "; ".join(names[:titles])))
    return summary.nlargest(clusters, "ratings").set_axis(range(1, min(clusters, len(summary)) + 1))


def togetherness(fitted: Fitted, pattern: str) -> str | None:
    """Whether the titles that match are in "one cluster" or "split"; None if fewer than three match."""
    items = _items(fitted)
    clusters = items.loc[items["title"].str.contains(pattern), "cluster"]
    return None if len(clusters) < 3 else "one cluster" if clusters.nunique() == 1 else "split"
