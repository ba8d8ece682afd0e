import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

import recutils as ru
from recutils.evaluation.metrics import discounted_gain, hit_chance, list_rows, sampled_hit_chance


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
    lists = pd.DataFrame({"user": 0, "item": ["x", "y", "z"], "above": [0, 1, 2], "ties": 0})
    row = list_rows(lists, pd.DataFrame({"user": 0, "item": ["x", "x"]}), 3).iloc[0]
    assert (row.precision, row.recall) == pytest.approx((1 / 3, 1))


def test_no_list_scores_zero_and_nothing_relevant_is_left_out():
    scores = evaluator([("a", "x", 5), ("b", "x", 5), ("c", "x", 1)], [("a", "x", 5), ("c", "x", 5)])
    assert scores.precision_at_k(1) == scores.recall_at_k(1) == 0.5
    assert scores.users_left_out == 1


def test_ndcg():
    scores = evaluator([("a", "x", 5), ("a", "y", 5)], [("a", "z", 3), ("a", "x", 2), ("a", "y", 1)])
    assert scores.ndcg_at_k(2) == pytest.approx(0.3869, abs=5e-5)


def test_ties_share_their_places():
    assert evaluator([("a", 0, 5)], [("a", item, 3) for item in range(100)]).recall_at_k(10) == pytest.approx(
        0.1
    )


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


@given(st.integers(0, 12), st.integers(0, 12), st.integers(1, 10))
def test_tied_metrics_are_means_over_the_places(above, ties, k):
    places = np.arange(above, above + ties + 1)
    assert hit_chance(above, ties, k) == pytest.approx(np.mean(places < k))
    assert discounted_gain(above, ties, k) == pytest.approx(np.mean((places < k) / np.log2(places + 2)))


def test_expected_recall_equals_every_possible_sample():
    pool = [9, 9, 5, 5, 5, 1, 1, 1]  # the held-out item scores 5
    hits = [hit_chance(drawn.count(9), drawn.count(5), 2) for drawn in itertools.combinations(pool, 4)]
    assert sampled_hit_chance(np.array([2]), np.array([3]), np.array([8]), 4, 2)[0] == pytest.approx(
        np.mean(hits)
    )


def test_expected_recall_is_hypergeometric():
    above = np.array([0, 9, 30, 60, 3000])
    ours = sampled_hit_chance(above, 0 * above, 0 * above + 3500, 1000, 10)
    np.testing.assert_allclose(ours, hypergeom.cdf(9, 3500, above, 1000), atol=1e-9)


def test_rare_ones_are_the_only_relevant_ratings():
    truth = [(0, item, int(item == 0)) for item in range(20)]
    assert evaluator(truth, [(0, item, item) for item in range(20)]).precision_at_k(5) == 0
    assert evaluator([(0, 0, 1), (0, 1, 3)], []).threshold == 2.5
