"""Study 1: samples of users, the published GA and its audit."""

import inspect

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.genetic import evolve, fittest, random_search
from recutils.studies.ga_fitness import Sample, sample_summary
from recutils.studies.ga_tuning import audit_ga, published_ga, sample_noise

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
    sample = Sample(ratings, 0, min_ratings=40)
    assert len(sample.users) == 20
    quotas = {(ratings.user_counts[u], sample.test.user_counts[u]) for u in sample.users}
    assert quotas == {(40, 4), (59, 5), (60, 6), (75, 7)}
    assert (sample.train.user_counts + sample.test.user_counts == ratings.user_counts).all()


def test_a_sample_needs_ten_users_and_withholds_at_least_one_rating_of_each(users_with):
    assert Sample(users_with([9] * 10), 0, min_ratings=9).test.user_counts.tolist() == [1] * 10
    with pytest.raises(ru.NotApplicable, match="Fewer than 10 users"):
        Sample(users_with([9] * 9 + [8]), 0, min_ratings=9)


def test_a_sample_stops_at_the_users_whose_pairs_fit(users_with, monkeypatch):
    monkeypatch.setattr(inspect.getmodule(Sample), "MOST_PAIRS", 7 * 50)
    assert len(Sample(users_with([20] * 50), 0).users) == 7


@pytest.mark.parametrize("similarity", ["pearson", "cosine", "spearman"])
@pytest.mark.parametrize("P", range(4))
def test_a_samples_predictions_equal_the_formula(similarity, P, planted, dense):
    ratings = planted.with_values(np.random.default_rng(0).uniform(1, 5, len(planted)))
    sample = Sample(ratings, 0)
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


def test_final_samples_never_withhold_what_tuning_did(planted):
    tuning, final = (
        pd.concat(Sample(planted, seed, final=final).test.to_frame() for seed in range(30))
        for final in (False, True)
    )
    assert tuning.merge(final).empty
    assert len(Sample(planted, 0).users) == 15


def test_rows_mark_what_is_liked_what_is_predicted_liked_and_each_users_best_prediction(even, monkeypatch):
    sample = Sample(even.with_values(even.value.round()), 0)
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
            "coverage": 5 / 7,
            "F1": 2 * precision * recall / (precision + recall),
            "P@1": 3 / 4,
        }
    )


def test_the_gas_answer_averages_those_of_the_best_five_that_made_the_commonest_choice(even, monkeypatch):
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
    monkeypatch.setattr(inspect.getmodule(published_ga), "evolve", lambda *_: history)
    experiment = published_ga(even, GENES, 3, 2, 10, runs=1)
    assert experiment.genome == {"sigT": 14, "P": 1, "N": 30, "corrT": 0.133}
    assert (experiment.row()["N"], experiment.row()["corrT"]) == (30, "n/a")


def test_the_ga_is_scored_as_it_saw_its_best_five_and_again_on_final_samples(even):
    experiment = published_ga(even, FEW_NEIGHBOURS, 6, 4, 10, runs=3, seed=7)
    history = experiment.history
    for one in history.to_dict("records"):
        assert one["fitness"] == pytest.approx(Sample(even, (7, 0, one["generation"])).fitness(one))
    final = [Sample(even, (7, 1, run), final=True) for run in range(3)]
    fresh = values(sample_summary(pd.concat(sample.cases(experiment.genome) for sample in final)))
    assert values(experiment.scores) == pytest.approx(
        {
            "GA MAE": np.mean(sorted(history["fitness"])[:5]),
            "fresh GA MAE": mean_fitness(final, experiment.genome),
            **{name: fresh[name] for name in ("MAE", "coverage", "F1", "P@1")},
        }
    )


def test_the_audits_rows_equal_the_three_searches_run_one_by_one(even):
    final = [Sample(even, (3, 1, run), final=True) for run in range(2)]

    def search(how, samples_of, seed):
        samples = [Sample(even, (seed, 2, number)) for number in range(6)]

        def fitness(genomes, at):
            return [mean_fitness(samples[samples_of(at)], genome) for genome in genomes]

        history = how(fitness, FEW_NEIGHBOURS, 4, 6, seed)
        seen, fresh = history["fitness"].min(), mean_fitness(final, fittest(history))
        return seen, fresh, fresh - seen

    audit = audit_ga(even, FEW_NEIGHBOURS, 4, 6, 10, range(3, 5), runs=2).map(float)
    for name, how, samples_of in [
        ("GA, a new sample each generation", evolve, lambda at: slice(at, at + 1)),
        ("GA, fixed samples", evolve, lambda _: slice(5)),
        ("random search, fixed samples", random_search, lambda _: slice(5)),
    ]:
        wanted = np.mean([search(how, samples_of, seed) for seed in (3, 4)], axis=0)
        assert audit.loc[name, ["MAE as seen", "MAE on fresh samples", "optimism"]].tolist() == pytest.approx(
            wanted
        )


def test_on_pure_noise_the_gas_gain_is_optimism(planted):
    noise = planted.with_values(np.random.default_rng(0).uniform(1, 5, len(planted)))
    genes = {"sigT": (0, 50), "P": [0, 1], "N": (1, 100), "corrT": (0.0, 0.35)}
    scores = published_ga(noise, genes, 10, 20, 10).scores
    assert scores["GA MAE"].value < scores["fresh GA MAE"].value - 0.05
    optimism = audit_ga(noise, genes, 6, 10, 10, range(4))["optimism"].map(float)
    assert optimism.iloc[0] > optimism.iloc[1] + 0.05


def test_sample_noise_scores_one_genome_on_samples_from_either_half_in_turn(even):
    noise = sample_noise(even, GENOME, 10, count=4, seed=7)
    assert len(noise) == 4
    for number, row in noise.iterrows():
        sample = Sample(even, (7, 3, number), final=number in (1, 3))
        errors = pd.Series(sample.predict(GENOME) - sample.test.value).abs()
        assert row.to_dict() == pytest.approx(
            {"fitness": sample.fitness(GENOME), "MAE": errors.mean(), "coverage": errors.notna().mean()}
        )
