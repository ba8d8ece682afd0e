import pandas as pd
import pytest

import recutils as ru


def evaluator(truth, predictions, **options):
    return ru.Evaluator(
        pd.DataFrame(truth, columns=["user", "item", "rating"]),
        pd.DataFrame(predictions, columns=["user", "item", "prediction"]),
        **options,
    )


def test_errors_match_pairs_by_id_whatever_their_type():
    scores = evaluator([(7, "x", 4), (7, "y", 1)], [("7", "y", 2), ("7", "x", 1), ("7", "z", 5)])
    assert (scores.rmse(), scores.mae()) == pytest.approx((5**0.5, 2))
    with pytest.warns(UserWarning, match="Left out 1 true"):
        assert evaluator([(7, "x", 4), (7, "y", 1)], [(7, "x", 3)]).mae() == 1


def test_precision_divides_by_k():
    scores = evaluator([("a", "x", 5)], [("a", "x", 4.5)])
    assert (scores.precision_at_k(), scores.recall_at_k(), scores.f1_at_k()) == pytest.approx((0.2, 1, 1 / 3))


def test_repeated_truth_counts_once():
    with pytest.warns(UserWarning, match="repeated"):
        scores = evaluator([("a", "x", 5)] * 2, [("a", "x", 3), ("a", "y", 2), ("a", "z", 1)])
    assert (scores.precision_at_k(3), scores.recall_at_k(3)) == pytest.approx((1 / 3, 1))


def test_no_list_scores_zero_and_nothing_relevant_is_left_out():
    scores = evaluator([("a", "x", 5), ("b", "x", 5), ("c", "x", 1)], [("a", "x", 5), ("c", "x", 5)])
    assert scores.precision_at_k(1) == scores.recall_at_k(1) == 0.5
    assert scores.users_left_out == 1


def test_ndcg():
    scores = evaluator([("a", "x", 5), ("a", "y", 5)], [("a", "z", 3), ("a", "x", 2), ("a", "y", 1)])
    assert scores.ndcg_at_k(2) == pytest.approx(0.3869, abs=5e-5)


def test_tied_scores_do_as_well_as_chance_although_everyone_likes_the_same_item():
    truth = [(user, 0, 5) for user in range(2000)]
    tied = [(user, item, 3) for user in range(2000) for item in range(50)]
    assert evaluator(truth, tied).recall_at_k(10) == pytest.approx(10 / 50, abs=0.025)


def test_predictions_that_float32_cannot_tell_apart_keep_their_order():
    predictions = [("a", item, 1e12 - item) for item in range(50)]
    assert evaluator([("a", 0, 5), ("a", 1, 5)], predictions).ndcg_at_k(2) == 1


def test_coverage_and_threshold():
    truth, predictions = (
        [("a", "w", 3), ("b", "x", 2)],
        [("a", "w", 5), ("a", "y", 1), ("b", "w", 4), ("b", "z", 1)],
    )
    assert evaluator(truth, predictions).coverage(1) == 1 / 4
    assert evaluator(truth, predictions, threshold=3).recall_at_k(1) == 1
    with pytest.raises(ru.NotApplicable, match="threshold"):
        evaluator(truth, predictions, threshold=4).recall_at_k()
    with pytest.raises(ru.DataError, match="more than once"):
        evaluator(truth, predictions * 2).rmse()


def test_rare_ones_are_the_only_relevant_ratings():
    truth = [(0, item, int(item == 0)) for item in range(20)]
    assert evaluator(truth, [(0, item, item) for item in range(20)]).precision_at_k(5) == 0
    assert evaluator([(0, 0, 1), (0, 1, 3)], []).threshold == 2.5
