import numpy as np
import pandas as pd
import pytest

from recutils.evaluation.intervals import distinct, exact, lead, over_runs, rank_correlation, ratio


@pytest.mark.parametrize("users", [6, 100, 6000])
def test_intervals_cover_although_a_users_rows_are_alike(users):
    rng, user = np.random.default_rng(0), np.arange(users).repeat(5)
    means = [ratio(user, rng.normal(size=users)[user] + rng.normal(0, 0.3, len(user))) for _ in range(300)]
    assert 0.91 <= np.mean([mean.low < 0 < mean.high for mean in means]) <= 0.98


def test_differences_are_paired():
    rng, user = np.random.default_rng(0), np.arange(300)
    shared = rng.normal(size=300)
    a, b = ratio(user, shared + 0.02 + rng.normal(0, 0.02, 300)), ratio(user[::-1], shared[::-1])
    assert a.low < b.high
    assert 0.01 < (a - b).low < (a - b).high < 0.03


def test_a_few_users_give_no_interval():
    assert repr(ratio([1, 2, 2], [1, 2, 3])) == "2.000"
    assert repr(exact()) == "–"


def test_runs_that_disagree_widen_the_interval():
    user, values = np.arange(500), np.random.default_rng(0).normal(size=500)
    alike, apart = (over_runs(ratio(user, values + shift * run) for run in range(-2, 3)) for shift in (0, 1))
    assert alike.value == pytest.approx(apart.value)
    assert apart.high - apart.low > 10 * (alike.high - alike.low)


def test_a_lead_is_its_weakest_margin():
    rng, user = np.random.default_rng(0), np.arange(400)
    scores = pd.Series(
        {name: ratio(user, rng.normal(mean, 1, 400)) for name, mean in [("a", 2), ("b", 1), ("c", 0)]}
    )
    scores["skipped"] = exact()
    assert lead(scores, "a").value == (scores["a"] - scores["b"]).value
    assert lead(scores, "b").high < 0
    assert rank_correlation(scores, -scores).value == pytest.approx(-1)


def test_distinct_counts_items():
    count = distinct(np.arange(200), np.arange(200) % 150)
    assert count.low < count.value == 150 < count.high
