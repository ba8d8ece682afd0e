"""Study 2: the looks inside a co-clustering."""

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.data.splits import hold_out
from recutils.studies import coclustering


@pytest.fixture(scope="module")
def titled(table, fixed):
    """Titles with known clusters and numbers of ratings. Four ratings are too few to count."""
    items = pd.DataFrame(
        [
            ("Saga I", 0, 5),
            ("Saga II", 0, 7),
            ("Saga III", 0, 6),
            ("Saga IV", 1, 4),
            ("Mob I", 1, 12),
            ("Mob II", 1, 9),
            ("Mob III", 2, 8),
        ],
        columns=["title", "cluster", "count"],
    )
    ratings = table(*[(user, item, 3) for item, count in enumerate(items["count"]) for user in range(count)])
    model = fixed(None, user_clusters=np.zeros(12, int), item_clusters=items["cluster"].to_numpy())
    return model.fit(ratings.with_items(items[["title"]]))


def test_a_case_is_empty_if_its_user_or_its_item_has_no_rating_in_the_others_cluster(table, fixed):
    train = [(0, 0, 3), (1, 1, 3), (1, 2, 3), (2, 0, 3), (2, 3, 3), (3, 2, 3)]
    test = [
        (0, 1, 3),  # filled: user 0 rated item 0, and user 1 rated item 1
        (1, 0, 3),  # filled
        (0, 2, 3),  # user 0 rated neither 2 nor 3
        (1, 3, 3),  # neither user 0 nor 1 rated item 3
        (3, 1, 5),  # both are empty
    ]
    halves = np.array([0, 0, 1, 1])
    model = fixed(np.full((4, 4), 3), user_clusters=halves, item_clusters=halves)
    split = hold_out(table(*train, *test), np.arange(11) >= len(train))
    row = coclustering.clustering_errors({"halves": model}, split).map(float).loc["halves"]
    assert row[["empty", "MAE", "RMSE"]].tolist() == pytest.approx([3 / 5, 2 / 5, np.sqrt(4 / 5)])


@pytest.mark.parametrize(
    "pattern, wanted", [("^Saga", "one cluster"), ("^Mob", "split"), ("Saga II", None), ("Western", None)]
)
def test_togetherness_needs_three_titles_that_five_users_rated(titled, pattern, wanted):
    assert coclustering.togetherness(titled, pattern) == wanted


def test_cluster_titles_are_the_most_rated_of_the_most_rated_clusters(titled):
    assert coclustering.cluster_titles(titled, clusters=2, titles=2).to_dict("index") == {
        1: {"ratings": 21, "titles": "Mob I; Mob II"},
        2: {"ratings": 18, "titles": "Saga II; Saga III"},
    }


def test_empty_cells_grow_with_the_grid_and_pictures_hide_individuals(planted, table):
    models = {grid: ru.CoClustering(6, (grid, grid)) for grid in (1, 20)}
    empty = coclustering.clustering_errors(models, ru.random_split(planted))["empty"].map(float)
    assert empty[1] == 0 and empty[20] > 0.1
    four_users = table(*[(user, item, 1 + item % 5) for user in range(4) for item in range(100)])
    assert np.isnan(coclustering.reordered_matrix(ru.CoClustering().fit(four_users))).all()
    assert (
        coclustering.togetherness(ru.CoClustering(restarts=8).fit(planted), r"Film [369]$") == "one cluster"
    )
    assert coclustering.togetherness(ru.CoClustering(restarts=8).fit(planted), r"Film [123]$") == "split"
