"""Study 5: the conditions and reasons, against lists made one user at a time."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.studies.approaches import FILTERED, FittedApproaches, three_approaches
from recutils.studies.top_n import short_head

USERS, ITEMS, K = 120, 96, 3
GENRE = np.arange(ITEMS) % 8
NICHE = np.isin(GENRE, [2, 5])
SCORES = np.random.default_rng(1).permutation(USERS * ITEMS).reshape(USERS, ITEMS)  # no two are tied
RIVALS = {"other": -SCORES, "collaborative": SCORES}


@pytest.fixture(scope="module")
def ratings(table):
    """Random ratings by more and less active users. Two of the eight genres are seldom rated."""
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.3, 0.8, (USERS, 1)) * np.where(NICHE, 0.4, 1)
    rows = [(u, i, rng.integers(1, 6)) for u, i in np.argwhere(rng.random(chance.shape) < chance)]
    return table(*rows, scale=(1, 5)).with_items(pd.DataFrame({"genres": [f"genre {g}" for g in GENRE]}))


@pytest.fixture(scope="module")
def split(ratings):
    return ru.per_user_split(ratings, 0.2)


@pytest.fixture(scope="module")
def trained_on():
    return []


@pytest.fixture(scope="module")
def approaches(split, fixed, trained_on):
    return FittedApproaches({name: fixed(scores, trained_on) for name, scores in RIVALS.items()}, split, K)


@pytest.fixture(scope="module")
def conditions(approaches, ratings):
    return approaches.conditions(ratings).map(float)


def pairs(ratings):
    return set(zip(ratings.user, ratings.item, strict=True))


def liked(ratings):
    return pairs(ratings.subset(ratings.value >= 4))


def meets_requirement(train):
    """Users by items."""
    scores = ru.KnowledgeBased().fit(train).score(*np.indices((USERS, ITEMS)).reshape(2, -1))
    return scores.reshape(USERS, ITEMS) >= 0


def lists(train, users, on_offer=True):
    """Each approach's best K unseen items of those on offer, for each user."""
    offered = np.full((USERS, ITEMS), True) & on_offer
    offered[train.user, train.item] = False
    ways = {name: (scores, offered) for name, scores in RIVALS.items()}
    ways[FILTERED] = SCORES, offered & meets_requirement(train)
    return {
        name: {u: [i for i in np.argsort(-scores[u]) if allowed[u, i]][:K] for u in users}
        for name, (scores, allowed) in ways.items()
    }


def precision(train, relevant, on_offer=True):
    """Each approach's mean share of hits, over the users with a relevant pair."""
    shares = {
        name: np.mean([sum((u, i) in relevant for i in items) / K for u, items in of_users.items()])
        for name, of_users in lists(train, {u for u, _ in relevant}, on_offer).items()
    }
    return pytest.approx(shares)


def test_the_conditions_come_in_the_order_that_the_claims_expect(conditions):
    names = ["dense data", "cold-start user", "cold-start item", "niche categories", "explicit constraints"]
    assert conditions.index.tolist() == names


def test_the_filtered_rival_is_the_collaborative_model_held_to_each_users_requirement(approaches, split):
    measured = {name: estimate.value for name, estimate in approaches.precision().items()}
    assert measured == precision(split.train, liked(split.test))


def test_dense_data_counts_the_most_active_quarter_of_the_tested_users(conditions, split):
    relevant, counts = liked(split.test), split.train.user_counts
    bar = np.quantile([counts[u] for u in {u for u, _ in relevant}], 0.75)
    of_active = {(u, i) for u, i in relevant if counts[u] >= bar}
    assert conditions.loc["dense data"].to_dict() == precision(split.train, of_active)


def test_cold_start_users_keep_three_ratings(conditions, ratings, trained_on):
    train = next(one for one in trained_on if one.user_counts.min() < 6)
    new = train.user_counts < ratings.user_counts
    assert set(train.user_counts[new]) == {3}
    assert conditions.loc["cold-start user"].to_dict() == precision(train, liked(ratings) - pairs(train))


def test_cold_start_items_lose_every_rating_and_alone_are_offered(conditions, ratings, trained_on):
    train = next(one for one in trained_on if one.item_counts.min() == 0)
    new = train.item_counts < ratings.item_counts
    assert set(train.item_counts[new]) == {0}
    assert conditions.loc["cold-start item"].to_dict() == precision(train, liked(ratings) - pairs(train), new)


def test_a_quarter_of_the_users_and_a_tenth_of_the_items_start_cold(ratings, split, fixed):
    trained_on = []
    approaches = FittedApproaches({"collaborative": fixed(SCORES, trained_on)}, split, K)
    for seed in range(8):
        approaches.conditions(ratings, seed=seed)
    assert sum(sum(one.user_counts == 3) for one in trained_on) / (8 * USERS) == pytest.approx(0.25, abs=0.04)
    assert sum(sum(one.item_counts == 0) for one in trained_on) / (8 * ITEMS) == pytest.approx(0.1, abs=0.03)


def test_the_niche_offers_only_the_least_rated_quarter_of_the_genres(conditions, split):
    in_niche = {(u, i) for u, i in liked(split.test) if NICHE[i]}
    assert conditions.loc["niche categories"].to_dict() == precision(split.train, in_niche, NICHE)


def test_explicit_constraints_count_only_liked_items_that_meet_the_requirement(conditions, split):
    meets = meets_requirement(split.train)
    wanted = {pair for pair in liked(split.test) if meets[pair]}
    assert conditions.loc["explicit constraints"].to_dict() == precision(split.train, wanted)


def test_reasons_equal_a_count_over_the_lists(approaches, split):
    reasons = approaches.reasons().map(float)
    head, meets = short_head(split.train), meets_requirement(split.train)
    for name, of_users in lists(split.train, {u for u, _ in liked(split.test)}).items():
        listed = [(u, i) for u, items in of_users.items() for i in items]
        # With one genre each, two items have a cosine of 1 or 0.
        unlike = [GENRE[i] != GENRE[j] for items in of_users.values() for i, j in combinations(items, 2)]
        assert reasons.loc[name].to_dict() == pytest.approx(
            {
                "from the short head": np.mean([head[i] for _, i in listed]),
                "diversity": np.mean(unlike),
                "constraint violations": np.mean([not meets[pair] for pair in listed]),
            },
            abs=1e-6,
        )


def test_conditions_and_reasons_on_planted_genres(planted):
    approaches = FittedApproaches(three_approaches(ru.BiasedMF()), ru.per_user_split(planted, 0.2), 2)
    cold_items = approaches.conditions(planted).loc["cold-start item"]
    assert (cold_items["content-based"] - cold_items["collaborative"]).low > 0
    reasons = approaches.reasons().map(float)
    assert reasons.loc[["knowledge-based", FILTERED], "constraint violations"].tolist() == [0, 0]
    assert reasons.loc["TopPop", "constraint violations"] > 0.5
    assert reasons.loc["TopPop", "diversity"] > reasons.loc["content-based", "diversity"]


def test_the_evaluator_runs_the_three_comparisons(planted):
    evaluator = ru.Evaluator(planted)
    methods = evaluator.compare_cf_methods()
    assert list(methods) == ["RMSE", "MAE", "precision", "recall", "F1", "coverage"]
    assert methods.loc["SVD", "precision"] > 2 * methods.loc["TopPop", "precision"]
    assert evaluator.compare_approaches().index.tolist()[:3] == [
        "collaborative",
        "content-based",
        "knowledge-based",
    ]
    assert evaluator.analyze_conditions().notna().all(axis=None)
