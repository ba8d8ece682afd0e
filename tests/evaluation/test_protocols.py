"""The studies' protocols, and comparing and tuning."""

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.data.splits import hold_out
from recutils.evaluation import clusters
from recutils.evaluation.approaches import FILTERED, Contest, three_approaches
from recutils.evaluation.evolution import audit_ga, published_ga
from recutils.evaluation.samples import Sample
from recutils.evaluation.scoring import best_on_validation
from recutils.evaluation.topn import probe_rows, short_head, topn_scores


def dense(ratings):
    return (
        ratings.to_frame()
        .pivot(index="user", columns="item", values="rating")
        .reindex(ratings.users, columns=ratings.items)
        .to_numpy()
    )


@pytest.mark.parametrize("similarity", ["pearson", "cosine", "spearman"])
@pytest.mark.parametrize("P", range(4))
def test_a_samples_predictions_equal_the_formula(similarity, P, planted):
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


def test_on_pure_noise_the_gas_gain_is_luck(planted):
    noise = planted.with_values(np.random.default_rng(0).uniform(1, 5, len(planted)))
    genes = {"sigT": (0, 50), "P": [0, 1], "N": (1, 100), "corrT": (0.0, 0.35)}
    scores = published_ga(noise, genes, 10, 20, 10).scores
    assert scores["GA MAE"].value < scores["fresh GA MAE"].value - 0.05
    luck = audit_ga(noise, genes, 6, 10, 10, range(4))["luck"].map(float)
    assert luck.iloc[0] > luck.iloc[1] + 0.05


def test_probe_places_equal_a_count_by_hand(planted):
    train, probe = ru.random_split(planted, 0.1)
    fitted, unrated = ru.TopPop().fit(train), np.isnan(dense(planted))
    cases = probe_rows(fitted, probe, candidates=12)["cases"]
    top = probe.subset(probe.value == 5)
    for case, (u, i) in zip(cases.itertuples(), sorted(zip(top.user, top.item, strict=True)), strict=True):
        pool, own = train.item_counts[unrated[u]], train.item_counts[i]
        assert (case.user, case.above, case.ties, case.pool) == (
            u,
            sum(pool > own),
            sum(pool == own),
            len(pool),
        )
        assert case.sampled_above <= min(case.above, 12)
    everything = probe_rows(fitted, probe, candidates=1000)["cases"]
    assert everything.sampled_above.equals(everything.above)


def test_sampled_recall_is_near_its_expectation_and_chance_for_ties(planted):
    models = {"flat": ru.GlobalMean(), "popular": ru.TopPop()}
    table = topn_scores(models, ru.k_folds(planted), candidates=19)["all items"].map(float)
    assert table.loc["flat", "recall@10"] == pytest.approx(10 / 20)
    assert table.loc["popular", "recall@10"] == pytest.approx(
        table.loc["popular", "expected recall@10"], abs=0.02
    )


def test_the_short_head_holds_a_third(table):
    ratings = table(*[(user, item, 3) for item, count in enumerate([2, 6, 5, 4, 3]) for user in range(count)])
    assert short_head(ratings).tolist() == [False, True, True, False, False]


def test_empty_cells_grow_with_the_grid_and_pictures_hide_individuals(planted, table):
    models = {grid: ru.CoClustering(6, (grid, grid)) for grid in (1, 20)}
    empty = clusters.clustering_errors(models, ru.random_split(planted))["empty"].map(float)
    assert empty[1] == 0 and empty[20] > 0.1
    four_users = table(*[(user, item, 1 + item % 5) for user in range(4) for item in range(100)])
    assert np.isnan(clusters.reordered_matrix(ru.CoClustering().fit(four_users))).all()
    assert clusters.togetherness(ru.CoClustering(restarts=8).fit(planted), r"Film [369]$") == "one cluster"
    assert clusters.togetherness(ru.CoClustering(restarts=8).fit(planted), r"Film [123]$") == "split"


def test_conditions_and_reasons_on_planted_genres(planted):
    contest = Contest(three_approaches(ru.BiasedMF()), ru.per_user_split(planted, 0.2), 2)
    cold_items = contest.conditions(planted).loc["cold-start item"]
    assert (cold_items["content-based"] - cold_items["collaborative"]).low > 0
    reasons = contest.reasons().map(float)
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


def test_compare_agrees_with_the_evaluator_on_plain_frames(planted):
    train, test = split = ru.per_user_split(planted, 0.2)
    ours = ru.compare([ru.BiasedMF()], split, k=5).set_index("metric").value
    everything = ru.BiasedMF().fit(train).recommend(n=60).rename(columns={"score": "prediction"})
    theirs = ru.Evaluator(test.to_frame(), everything)
    assert ours[["precision", "recall", "nDCG"]].tolist() == pytest.approx(
        [theirs.precision_at_k(), theirs.recall_at_k(), theirs.ndcg_at_k()]
    )


def test_compare_says_what_can_be_told_apart_and_what_was_skipped(planted):
    models = {
        "mf": ru.BiasedMF(),
        "twin": ru.BiasedMF(),
        "mean": ru.GlobalMean(),
        "content": ru.ContentBased(),
    }
    with pytest.warns(UserWarning, match="Skipped ContentBased: .* no item attributes"):
        table = ru.compare(models, ru.Ratings.from_frame(planted.to_frame())).query("metric == 'RMSE'")
    assert table.standing.tolist() == ["best", "cannot be told apart", "worse"]
    assert ((table.low < table.value) & (table.value < table.high)).all()
    mean = ru.cross_validate(ru.GlobalMean(), planted, k=None).set_index("metric").value
    assert mean["RMSE"] == pytest.approx(planted.value.std(), abs=0.01)


def test_separately_read_halves_must_be_joined(table):
    train, test = table(("a", "x", 1), ("b", "y", 5)), table(("b", "x", 2))
    with pytest.raises(ValueError, match=r"Split\.of"):
        ru.compare([ru.ItemMean()], ru.Split(train, test))
    assert ru.compare([ru.ItemMean()], ru.Split.of(train, test), k=None).value[0] == 1
    with pytest.raises(ru.DataError, match="both"):
        ru.Split.of(train, train)


def test_tuning_finds_the_planted_rank(planted):
    tuned = ru.tune(ru.PureSVD(), {"factors": [1, 3, 40]}, planted, population=6, generations=3)
    assert tuned.model == ru.PureSVD(3)
    assert best_on_validation({"mean": ru.ItemMean(), "knn": ru.UserKNN()}, planted) == "knn"
    with pytest.raises(ValueError, match="no setting 'rank'"):
        ru.tune(ru.PureSVD(), {"rank": (1, 5)}, planted)


def test_tied_scores_give_chance_in_a_comparison(table):
    shelf = [("shop", item, 1) for item in range(100)]
    ratings = table(*shelf, *[(f"u{n}", item, 5) for n in range(20) for item in (100, 7)])
    split = hold_out(ratings, (ratings.value == 5) & (ratings.item == 7))
    assert ru.compare([ru.GlobalMean()], split).set_index("metric").value["recall"] == pytest.approx(0.1)


def test_coverage_is_a_mean_over_folds_and_frames_are_accepted(planted):
    def coverage(data):
        return ru.compare([ru.TopPop()], data, k=2).set_index("metric").value["coverage"]

    each = [coverage(tuple(split)) for split in ru.k_folds(planted)]
    assert coverage(planted.to_frame()) == pytest.approx(np.mean(each))


def test_a_leaking_split_and_a_rankers_rmse_are_refused(planted):
    with pytest.raises(ru.DataError, match="both"):
        ru.compare([ru.Baseline()], ru.Split(planted, ru.random_split(planted).test))
    with pytest.raises(ru.NotApplicable, match="predicts no ratings"):
        ru.compare([ru.TopPop()], planted, k=None)


def test_compacting_keeps_ratings_and_attributes(planted):
    some = planted.subset((planted.item % 7 == 1) & (planted.user > 99))
    assert some.compacted().shape[1] == 9
    assert some.compacted().to_frame().equals(some.to_frame())
    assert some.compacted().titles["i08"] == "Film 8"
