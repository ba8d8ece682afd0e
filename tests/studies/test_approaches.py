"""Study 5: the conditions and list statistics, against lists made one user at a time."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.errors import NotApplicable
from recutils.evaluation.repeats import over_seeds
from recutils.evaluation.scoring import evaluate
from recutils.studies.approaches import (
    FILTERED,
    RECOMMENDABLE,
    PopularKnowledgeBased,
    cold_start_item,
    cold_start_user,
    dense_data,
    explicit_constraints,
    fit_models,
    list_statistics,
    measure_models,
    niche_categories,
    with_filtered,
)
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


@pytest.fixture
def trained_on():
    return []


@pytest.fixture
def outcomes(split, fixed, trained_on):
    models = {name: fixed(scores, trained_on) for name, scores in RIVALS.items()}
    return with_filtered(fit_models(models, split, K, [0]))


def values(estimates):
    return estimates.map(float).to_dict()


def pairs(ratings):
    return set(zip(ratings.user, ratings.item, strict=True))


def liked(ratings):
    return pairs(ratings.subset(ratings.value >= 4))


def meets_requirement(train):
    """Users by items."""
    scores = ru.KnowledgeBased().fit(train).score(*np.indices((USERS, ITEMS)).reshape(2, -1))
    return ~(scores.reshape(USERS, ITEMS) < 0)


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


def test_the_filtered_hybrid_is_the_collaborative_model_held_to_each_users_requirement(outcomes, split):
    measured = measure_models(outcomes, ["precision"])["precision"]
    assert values(measured) == precision(split.train, liked(split.test))


def test_a_seeded_model_is_measured_over_the_seeds(split):
    models = {"SVD": ru.BiasedMF(factors=4), "TopPop": ru.TopPop()}
    metrics = ["RMSE", "precision"]
    outcomes = fit_models(models, split, K, [1, 2, 3])
    assert {name: len(runs) for name, runs in outcomes.items()} == {"SVD": 3, "TopPop": 1}
    expected = over_seeds(evaluate, models, [1, 2, 3], split, metrics, K)
    assert measure_models(outcomes, metrics).map(str).equals(expected.map(str))


def test_a_model_that_cannot_apply_is_left_out_with_its_reason(table):
    split = ru.per_user_split(table(("a", "x", 5), ("a", "y", 4), ("b", "x", 3)), 1)
    with pytest.warns(UserWarning, match="Skipped content: The data has no item attributes"):
        outcomes = fit_models({"content": ru.ContentBased(), "TopPop": ru.TopPop()}, split, K, [0])
    assert list(outcomes) == ["TopPop"]


def test_an_item_is_recommendable_if_one_user_who_has_not_rated_it_gets_a_score(split, fixed):
    rated = split.train.by_user.toarray() > 0
    last_tested = max(u for u, _ in liked(split.test))
    unrated_by_last = np.flatnonzero(~rated[last_tested, 10:])[-1] + 10
    scores = np.full((USERS, ITEMS), np.nan)
    scores[:, :6] = -2.0  # these six, however low their scores
    scores[last_tested, unrated_by_last] = 1.0  # and this one
    scores[rated] = 1.0
    scores[:, 6] = -np.inf
    measured = measure_models(fit_models({"model": fixed(scores)}, split, K, [0]), [RECOMMENDABLE])
    assert measured.loc["model", "recommendable"].value == pytest.approx(7 / ITEMS)


@pytest.mark.parametrize("weight", [0.0, 1.0, 5.0])
def test_popularity_adds_to_the_utility_and_never_outweighs_the_requirement(split, weight):
    every_pair = np.indices((USERS, ITEMS)).reshape(2, -1)
    utility = ru.KnowledgeBased().fit(split.train).score(*every_pair).reshape(USERS, ITEMS)
    scores = PopularKnowledgeBased(weight).fit(split.train).score(*every_pair).reshape(USERS, ITEMS)
    counts, meets = split.train.item_counts, meets_requirement(split.train)
    expected = utility + weight * counts / counts.max()
    assert scores[meets] == pytest.approx(expected[meets], abs=1e-5)
    assert scores[~meets].max() < scores[meets].min()


def test_dense_data_counts_the_most_active_quarter_of_the_tested_users(outcomes, split):
    relevant, counts = liked(split.test), split.train.user_counts
    bar = np.quantile([counts[u] for u in {u for u, _ in relevant}], 0.75)
    of_active = {(u, i) for u, i in relevant if counts[u] >= bar}
    assert values(dense_data(outcomes)) == precision(split.train, of_active)


def test_cold_start_users_keep_three_ratings(outcomes, ratings, trained_on):
    measured = cold_start_user(outcomes, ratings, [0])
    train = trained_on[-1]
    new = train.user_counts < ratings.user_counts
    assert set(train.user_counts[new]) == {3}
    assert values(measured) == precision(train, liked(ratings) - pairs(train))


def test_cold_start_items_lose_every_rating_and_alone_are_offered(outcomes, ratings, trained_on):
    measured = cold_start_item(outcomes, ratings, [0])
    train = trained_on[-1]
    new = train.item_counts < ratings.item_counts
    assert set(train.item_counts[new]) == {0}
    assert values(measured) == precision(train, liked(ratings) - pairs(train), new)


@pytest.mark.parametrize("condition", [cold_start_user, cold_start_item])
def test_a_cold_start_is_the_mean_over_its_draws(outcomes, ratings, condition):
    first, second = (condition(outcomes, ratings, [seed]).map(float) for seed in (1, 2))
    assert not first.equals(second)
    assert values(condition(outcomes, ratings, [1, 2])) == pytest.approx(values((first + second) / 2))


def test_a_cold_start_that_hides_nothing_is_not_measured(outcomes, ratings):
    with pytest.warns(UserWarning, match="Skipped cold-start user"):
        measured = cold_start_user(outcomes, ratings, [0], kept=ITEMS)
    assert measured.map(float).isna().to_dict() == dict.fromkeys(outcomes, True)


def test_a_quarter_of_the_users_and_a_tenth_of_the_items_start_cold(ratings, split, fixed, trained_on):
    outcomes = fit_models({"model": fixed(SCORES, trained_on)}, split, K, [0])
    cold_start_user(outcomes, ratings, range(8))
    cold_start_item(outcomes, ratings, range(8))
    assert sum(sum(one.user_counts == 3) for one in trained_on) / (8 * USERS) == pytest.approx(0.25, abs=0.04)
    assert sum(sum(one.item_counts == 0) for one in trained_on) / (8 * ITEMS) == pytest.approx(0.1, abs=0.03)


def test_the_niche_offers_only_the_least_rated_quarter_of_the_genres(outcomes, split):
    in_niche = {(u, i) for u, i in liked(split.test) if NICHE[i]}
    assert values(niche_categories(outcomes)) == precision(split.train, in_niche, NICHE)


def test_explicit_constraints_count_only_liked_items_that_meet_the_requirement(outcomes, split):
    meets = meets_requirement(split.train)
    wanted = {pair for pair in liked(split.test) if meets[pair]}
    assert values(explicit_constraints(outcomes)) == precision(split.train, wanted)


def test_list_statistics_equal_a_count_over_the_lists(outcomes, split):
    statistics = list_statistics(outcomes).map(float)
    head, meets = short_head(split.train), meets_requirement(split.train)
    for name, of_users in lists(split.train, {u for u, _ in liked(split.test)}).items():
        listed = [(u, i) for u, items in of_users.items() for i in items]
        # With one genre each, two items have a cosine of 1 or 0.
        unlike = [GENRE[i] != GENRE[j] for items in of_users.values() for i, j in combinations(items, 2)]
        assert statistics.loc[name].to_dict() == pytest.approx(
            {
                "popular": np.mean([head[i] for _, i in listed]),
                "diversity": np.mean(unlike),
                "breaks requirement": np.mean([not meets[pair] for pair in listed]),
            },
            abs=1e-6,
        )


def test_content_finds_new_items_of_planted_genres(planted):
    models = {"collaborative": ru.BiasedMF(), "content-based": ru.ContentBased()}
    outcomes = fit_models(models, ru.per_user_split(planted, 0.2), 2, [0])
    cold_items = cold_start_item(outcomes, planted, [0])
    assert (cold_items["content-based"] - cold_items["collaborative"]).low > 0


def test_the_evaluator_runs_the_three_comparisons(planted):
    evaluator = ru.Evaluator(planted)
    methods = evaluator.compare_cf_methods()
    assert list(methods) == ["RMSE", "MAE", "precision", "recall", "F1", "coverage"]
    assert methods.loc["SVD", "precision"] > 2 * methods.loc["TopPop", "precision"]
    approaches = ["collaborative", "content-based", "knowledge-based", "TopPop"]
    assert evaluator.compare_approaches().index.tolist() == approaches
    conditions = evaluator.analyze_conditions()
    names = ["dense data", "cold-start user", "cold-start item", "niche categories", "explicit constraints"]
    assert conditions.index.tolist() == names
    assert conditions.columns.tolist() == [*approaches, FILTERED]
    assert conditions.notna().all(axis=None)


def test_without_attributes_the_evaluator_still_compares_the_collaborative_methods(planted):
    evaluator = ru.Evaluator(planted.to_frame())
    methods = evaluator.compare_cf_methods()
    assert methods.index.tolist() == ["SVD", "item-based", "user-based", "Slope One", "plain kNN", "TopPop"]
    assert methods["precision"].notna().all()
    with pytest.raises(NotApplicable, match="no item attributes"):
        evaluator.analyze_conditions()
