"""Study 1: samples of users, the searches, their retest and summaries of runs."""

import inspect

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.genetic import evolve, random_search
from recutils.studies.ga_fitness import draw_sample, sample_summary
from recutils.studies.ga_tuning import (
    Run,
    fixed_sample_ga,
    fresh_scores,
    mean_of_runs,
    published_ga,
    share_of_runs,
    spread_of_runs,
)

GENES = {"sigT": (0, 50), "P": [0, 1], "N": (1, 100), "corrT": (0.0, 0.35)}
# With so few neighbours some cases have none, so fitness and MAE differ.
FEW_NEIGHBOURS = GENES | {"P": [1], "N": (1, 4)}
GENOME = {"sigT": 9, "P": 1, "N": 3, "corrT": 0.2}


@pytest.fixture(scope="module")
def users_with(table):
    """Make ratings in which user n rates the first `counts[n]` items."""
    return lambda counts: table(*[(u, i, 1 + (u + i) % 5) for u, n in enumerate(counts) for i in range(n)])


@pytest.fixture(scope="module")
def even(table):
    """60 users rate 30 of 50 items each, no two alike, so that every sample withholds 30 ratings."""
    rng = np.random.default_rng(0)
    rows = [(u, i, rng.uniform(2, 5)) for u in range(60) for i in rng.permutation(50)[:30]]
    return table(*rows, scale=(1, 5))


def values(estimates):
    return {name: estimate.value for name, estimate in estimates.items()}


def mean_fitness(samples, genome):
    return np.mean([sample.fitness(genome) for sample in samples])


def test_a_sample_withholds_a_tenth_from_a_tenth_of_the_eligible_users(users_with):
    ratings = users_with([40, 59, 60, 75] * 50 + [39] * 100)
    sample = draw_sample(ratings, 0, min_ratings=40)
    assert len(sample.users) == 20
    quotas = {(ratings.user_counts[u], sample.test.user_counts[u]) for u in sample.users}
    assert quotas == {(40, 4), (59, 5), (60, 6), (75, 7)}
    assert (sample.train.user_counts + sample.test.user_counts == ratings.user_counts).all()


def test_a_sample_needs_ten_users_and_withholds_at_least_one_rating_of_each(users_with):
    assert draw_sample(users_with([9] * 10), 0, min_ratings=9).test.user_counts.tolist() == [1] * 10
    with pytest.raises(ru.NotApplicable, match="Fewer than 10 users"):
        draw_sample(users_with([9] * 9 + [8]), 0, min_ratings=9)


def test_a_sample_stops_at_the_users_whose_pairs_fit(users_with, monkeypatch):
    monkeypatch.setattr(inspect.getmodule(draw_sample), "MOST_PAIRS", 7 * 50)
    assert len(draw_sample(users_with([20] * 50), 0).users) == 7


@pytest.mark.parametrize("similarity", ["pearson", "cosine", "spearman"])
@pytest.mark.parametrize("P", range(4))
def test_a_samples_predictions_equal_the_formula(similarity, P, planted, dense):
    ratings = planted.with_values(np.random.default_rng(0).uniform(1, 5, len(planted)))
    sample = draw_sample(ratings, 0)
    matrix, wanted = dense(sample.train), []
    compared = pd.DataFrame(matrix).rank(axis=1).to_numpy() if similarity == "spearman" else matrix
    for u, i in zip(sample.test.user, sample.test.item, strict=True):
        near = []
        for v in set(range(150)) - {u}:
            both = ~np.isnan(matrix[u] + matrix[v])
            x, y = compared[u, both], compared[v, both]
            if both.sum() > (similarity != "cosine"):
                s = x @ y / np.sqrt((x @ x) * (y @ y)) if similarity == "cosine" else np.corrcoef(x, y)[0, 1]
                over = both if P < 2 else slice(None)
                near.append(
                    (
                        s * min(both.sum(), 9) / 9,
                        matrix[v, i] + np.nanmean(matrix[u, over]) - np.nanmean(matrix[v, over]),
                    )
                )
        near = sorted(near, reverse=True)[:4] if P % 2 else [one for one in near if one[0] > 0.21]
        votes = np.array([one for one in near if one[0] > 0 and not np.isnan(one[1])])
        wanted.append(np.average(votes[:, 1], weights=votes[:, 0]).clip(1, 5) if len(votes) else np.nan)
    genome = {"similarity": similarity, "P": P, "sigT": 9, "N": 4, "corrT": 0.21}
    np.testing.assert_allclose(sample.predict(genome), wanted, atol=1e-4)
    assert sample.fitness(genome) == pytest.approx(
        np.mean(np.abs(np.nan_to_num(wanted) - sample.test.value)), abs=1e-4
    )


def test_fresh_samples_never_withhold_what_tuning_did(planted):
    tuning, retest = (
        pd.concat(draw_sample(planted, seed, fresh=fresh).test.to_frame() for seed in range(30))
        for fresh in (False, True)
    )
    assert tuning.merge(retest).empty
    assert len(draw_sample(planted, 0).users) == 15


def test_rows_mark_what_is_liked_what_is_predicted_liked_and_each_users_best_prediction(even, monkeypatch):
    sample = draw_sample(even.with_values(even.value.round()), 0)
    predictions = [3.9, 4.5, 4.0] + [np.nan, 2.0, 1.0] + [np.nan] * 24  # three cases a user
    monkeypatch.setattr(sample, "predict", lambda _: np.array(predictions))
    rows = sample.cases(GENOME)
    assert np.flatnonzero(rows["first"]).tolist() == [1, 4]
    assert np.flatnonzero(rows["predicted_liked"]).tolist() == [1, 2]
    assert rows["liked"].tolist() == [rating in (4, 5) for rating in sample.test.value]


def test_a_samples_summary_equals_a_count_by_hand():
    rows = pd.DataFrame(
        [
            (0, 5, 4.5, True, True, True),
            (0, 2, 4.0, False, False, True),
            (1, 4, 3.0, True, True, False),
            (1, 5, np.nan, False, True, False),
            (2, 1, 2.5, True, False, False),
            (3, 3, np.nan, False, False, False),
            (4, 4, 3.5, True, True, False),
        ],
        columns=["user", "rating", "prediction", "first", "liked", "predicted_liked"],
    )
    precision, recall = 1 / 2, 1 / 4
    assert values(sample_summary(rows)) == pytest.approx(
        {
            "fitness": (0.5 + 2 + 1 + 5 + 1.5 + 3 + 0.5) / 7,  # no prediction counts as 0
            "MAE": (0.5 + 2 + 1 + 1.5 + 0.5) / 5,
            "prediction coverage": 5 / 7,
            "F1": 2 * precision * recall / (precision + recall),
            "precision at 1": 3 / 4,
        }
    )


def test_users_with_few_ratings_are_tested_as_often_as_they_are_drawn(users_with):
    ratings = users_with([1, 2, 3] * 100)
    for fresh in (False, True):
        assert len(draw_sample(ratings, 0, min_ratings=1, fresh=fresh).test) == 30


def test_a_runs_answer_averages_those_of_the_best_five_that_made_the_commonest_choice():
    history = pd.DataFrame(
        [
            (0, 50, 0, 90, 0.35, 0.9),  # sixth
            (0, 40, 0, 80, 0.30, 0.1),  # the best, but outvoted
            (0, 10, 1, 10, 0.10, 0.2),
            (1, 11, 1, 20, 0.10, 0.3),
            (1, 40, 0, 80, 0.30, 0.4),
            (1, 20, 1, 60, 0.20, 0.5),
        ],
        columns=["generation", *GENES, "fitness"],
    )
    run = Run.of(history, GENES)
    assert run.genome == {"sigT": 14, "P": 1, "N": 30, "corrT": 0.133}
    row = {"similarity": "pearson", "means": "co-rated", "sigT": 14, "N": 30, "corrT": np.nan}
    assert run.row() == pytest.approx(row | {"fitness as seen": 0.3}, nan_ok=True)

    run = Run(history, GENOME | {"P": 2, "similarity": "cosine"}, 0.5)
    row = {"similarity": "cosine", "means": "all", "sigT": 9, "N": np.nan, "corrT": 0.2}
    assert run.row() == pytest.approx(row | {"fitness as seen": 0.5}, nan_ok=True)


@pytest.mark.parametrize("method", [evolve, random_search])
def test_the_published_search_scores_each_generation_on_its_own_sample(even, method):
    def fitness(genomes, generation):
        return [draw_sample(even, (7, 0, generation)).fitness(genome) for genome in genomes]

    run = published_ga(even, FEW_NEIGHBOURS, 6, 4, 10, seed=7, method=method)
    assert run.history.equals(method(fitness, FEW_NEIGHBOURS, 6, 4, 7))


def test_the_fixed_sample_search_scores_every_generation_on_the_same_samples(even):
    samples = [draw_sample(even, (7, 0, number)) for number in range(2)]
    run = fixed_sample_ga(even, FEW_NEIGHBOURS, 6, 4, 10, seed=7, n_samples=2)
    for one in run.history.to_dict("records"):
        assert one["fitness"] == pytest.approx(mean_fitness(samples, one))


def test_fresh_scores_pool_the_samples_and_average_the_runs(even):
    other = GENOME | {"N": 1}
    scores = fresh_scores(even, {"one": [GENOME], "two": [GENOME, other]}, 10, 3, seed=7)
    samples = [draw_sample(even, (7, 1, number), fresh=True) for number in range(3)]
    pooled = sample_summary(pd.concat(sample.cases(GENOME) for sample in samples))
    assert values(scores.loc["one"]) == pytest.approx(values(pooled))
    both = (mean_fitness(samples, GENOME) + mean_fitness(samples, other)) / 2
    assert scores.loc["two", "fitness"].value == pytest.approx(both)


def test_a_run_that_predicts_nothing_counts_towards_coverage_but_not_mae(even):
    nothing = GENOME | {"P": 0, "corrT": 2.0}
    scores = fresh_scores(even, {"one": [GENOME], "two": [GENOME, nothing]}, 10, 3, seed=7)
    assert scores.loc["two", "MAE"].value == scores.loc["one", "MAE"].value
    coverage = scores["prediction coverage"]
    assert ends(coverage["two"]) == pytest.approx((coverage["one"].value / 2, 0, 1))


def test_users_who_share_no_items_cannot_be_retested(table):
    ratings = table(*[(u, 10 * u + i, 1 + i % 5) for u in range(12) for i in range(10)])
    with pytest.raises(ru.NotApplicable, match="share too few items"):
        fresh_scores(ratings, {"threshold": [GENOME | {"P": 0}]}, 10, 2, seed=0)


def test_on_pure_noise_a_new_sample_for_each_generation_makes_the_ga_optimistic(planted):
    noise = planted.with_values(np.random.default_rng(0).uniform(1, 5, len(planted)))

    def optimism(search):
        runs = [search(noise, GENES, 6, 10, 10, seed) for seed in range(4)]
        fresh = fresh_scores(noise, {"runs": [run.genome for run in runs]}, 10, 10, seed=0)
        return fresh.loc["runs", "fitness"].value - np.mean([run.fitness_as_seen for run in runs])

    assert optimism(published_ga) > max(optimism(fixed_sample_ga), 0) + 0.05


def ends(estimate):
    return estimate.value, estimate.low, estimate.high


def test_a_share_of_runs_has_jeffreys_interval():
    assert ends(share_of_runs([True] * 8 + [False] * 2)) == pytest.approx((0.8, 0.497, 0.956), abs=1e-3)
    assert share_of_runs([True] * 3).low < 0.5 < share_of_runs([True] * 5).low
    assert np.isnan(share_of_runs([]).value)


def test_a_mean_of_runs_skips_those_without_a_value_and_needs_two_for_an_interval():
    half_width = 4.303 / np.sqrt(3)  # Student's t for two degrees of freedom
    wanted = (2, 2 - half_width, 2 + half_width)
    assert ends(mean_of_runs([1, np.nan, 2, 3])) == pytest.approx(wanted, abs=0.25)
    assert ends(mean_of_runs([np.nan, 2])) == pytest.approx((2, np.nan, np.nan), nan_ok=True)
    assert np.isnan(mean_of_runs([np.nan]).value)


def test_the_spread_of_runs_is_students_prediction_interval_within_the_limits():
    half_width = 4.303 * np.sqrt(1 + 1 / 3)
    wanted = (10, 10 - half_width, 10 + half_width)
    assert ends(spread_of_runs([9, 10, np.nan, 11])) == pytest.approx(wanted, abs=0.01)
    assert spread_of_runs([9, 10, 11], limits=(8, 100)).low == 8


def test_a_spread_that_few_figures_could_fail_is_no_interval():
    for spread in (spread_of_runs([9, 11]), spread_of_runs([9, 10, 11], limits=(0, 19))):
        assert ends(spread) == pytest.approx((10, np.nan, np.nan), nan_ok=True)
    assert np.isnan(spread_of_runs([]).value)
