"""Comparing and tuning."""

import numpy as np
import pytest

import recutils as ru
from recutils.data.splits import hold_out
from recutils.evaluation.scoring import best_on_validation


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
