"""What the Evaluator takes as the truth."""

import numpy as np
import pandas as pd
import pytest

import recutils as ru


@pytest.mark.parametrize("events", [False, True])
def test_on_a_split_it_agrees_with_compare(planted, events):
    rows = planted.to_frame()
    rows = rows.drop(columns="rating").sample(frac=1, replace=True, random_state=0) if events else rows
    split = ru.time_split(rows.assign(timestamp=np.random.default_rng(0).permutation(len(rows))), 0.2)
    lists = ru.EASE().fit(split.train).recommend(split.test.users, n=60)
    seen = split.train.summed().to_frame().assign(score=99)
    predictions = pd.concat([lists, seen]).rename(columns={"score": "prediction"}).astype({"user": str})
    evaluator = ru.Evaluator(split, predictions)
    compared = ru.compare(ru.EASE(), split, k=5).set_index("metric").value
    for metric in ("precision", "recall", "nDCG", "F1", "coverage"):
        assert evaluator.score(metric, 5) == pytest.approx(compared[metric])


def test_a_test_half_of_repeats_alone_is_refused():
    log = pd.DataFrame({"user": "a", "item": ["x", "y"]})
    with pytest.raises(ru.NotApplicable, match="no item that is new"):
        ru.Evaluator(ru.Split.of(log, log), log.assign(prediction=1)).recall_at_k()


def test_a_threshold_means_ratings():
    pairs = pd.DataFrame({"user": "a", "item": ["x", "y"]})
    scores = ru.Evaluator(pairs.assign(rating=1), pairs.assign(prediction=3), threshold=4)
    assert (scores.threshold, scores.rmse()) == (4, 2)
    assert ru.Evaluator(pairs.assign(rating=1), pairs.assign(prediction=3)).recall_at_k() == 1
    with pytest.raises(ru.DataError, match="threshold is for ratings"):
        ru.Evaluator(pairs, threshold=4)
