"""Study 3: top-rated probe items ranked among unrated ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import recutils as ru
from recutils.data.splits import hold_out
from recutils.studies.top_n import expected_hits, probe_cases, short_head, topn_scores

# The rank of each top-rated probe item below, and how many items its user never rated.
RANKS, POOLS = np.array([1, 5, 10, 11, 39]), np.array([38, 38, 38, 37, 38])
PARTS = [("all items", slice(None)), ("long tail", slice(1, None))]


@pytest.fixture(scope="module")
def scores(table, fixed):
    """Score a model that ranks 40 items by number, with no opinion on the last. The head is items 0 and 1."""
    train = [(user, 0, 5) for user in range(25)] + [(user, 1, 5) for user in range(5, 25)]
    train += [(25, item, 1) for item in range(40)]
    probe = [(0, 1, 5), (1, 5, 5), (2, 10, 5), (3, 12, 5), (3, 2, 4), (4, 39, 5)]
    ratings = table(*train, *probe)
    split = hold_out(ratings, np.arange(len(ratings)) >= len(train))
    model = fixed(np.tile(np.append(5 - np.arange(39) / 10, np.nan), (26, 1)))
    return lambda candidates: topn_scores({"model": model}, split, candidates).map(float).loc["model"]


@pytest.mark.parametrize("part, cases", PARTS)
def test_each_measure_equals_a_count_by_hand(scores, part, cases):
    ranks, measured = RANKS[cases], scores(1000)[part]
    assert measured.drop("RMSE", errors="ignore").to_dict() == pytest.approx(
        {
            **{f"recall@{n}": np.mean(ranks <= n) for n in range(1, 21)},
            "expected recall@10": np.mean(ranks <= 10),
            "full recall@10": np.mean(ranks <= 10),
            "full nDCG@10": np.mean((ranks <= 10) / np.log2(ranks + 1)),
            "fallback": 1 / len(ranks),
        }
    )


@pytest.mark.parametrize("part, cases", PARTS)
def test_fewer_candidates_raise_sampled_and_expected_recall_but_not_full_recall(scores, part, cases):
    ranks, measured = RANKS[cases], scores(15)[part]
    assert measured["recall@16"] == 1
    assert measured["recall@15"] == pytest.approx(np.mean(ranks < 39))
    chances = hypergeom.cdf(9, POOLS[cases], ranks - 1, 15)
    assert measured["expected recall@10"] == pytest.approx(chances.mean())
    assert measured["full recall@10"] == pytest.approx(np.mean(ranks <= 10))


def test_expected_recall_follows_the_number_of_candidates(scores):
    assert scores(35)["all items", "expected recall@10"] == pytest.approx(
        hypergeom.cdf(9, POOLS, RANKS - 1, 35).mean()
    )


def test_rmse_counts_the_whole_probe(scores):
    errors = [0.1, 0.5, 1.0, 1.2, 0.8, 4]  # the last item falls back on its mean, 1
    assert scores(1000)["all items", "RMSE"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_the_short_head_holds_a_third(table):
    ratings = table(*[(user, item, 3) for item, count in enumerate([2, 6, 5, 4, 3]) for user in range(count)])
    assert short_head(ratings).tolist() == [False, True, True, False, False]


@pytest.mark.parametrize("options, size", [({}, 2), ({"share": 0.32}, 1), ({"share": 0.35}, 3)])
def test_the_short_head_ends_with_the_item_that_reaches_the_share(table, options, size):
    counts = [65, 4, 3] + [1] * 128  # 32.5%, 34.5% and 36% of the ratings so far
    ratings = table(*[(user, item, 3) for item, count in enumerate(counts) for user in range(count)])
    assert np.flatnonzero(short_head(ratings, **options)).tolist() == list(range(size))


def test_probe_ranks_are_positions_in_the_users_list_without_the_other_probe_items(planted):
    train, probe = ru.random_split(planted, 0.1)
    fitted = ru.TopPop().fit(train)  # with many ties
    lists, cases = fitted.recommend(n=60), probe_cases(fitted, probe, candidates=12)
    assert len(cases) == np.sum(probe.value == 5)
    for case in cases.itertuples():
        listed = planted.items.get_indexer(lists.item[lists.user == planted.users[case.user]])
        pool = [item for item in listed if item == case.item or not probe.by_user[case.user, item]]
        assert (case.rank, case.pool) == (pool.index(case.item) + 1, len(pool) - 1)
        assert case.sampled_rank <= min(case.rank, 13)
    everything = probe_cases(fitted, probe, candidates=1000)
    assert everything["sampled_rank"].equals(everything["rank"])


def test_sampled_recall_is_near_its_expectation_and_chance_for_ties(planted):
    models = {"flat": ru.GlobalMean(), "popular": ru.TopPop()}
    table = topn_scores(models, ru.k_folds(planted), candidates=19)["all items"].map(float)
    assert table.loc["flat", "recall@10"] == pytest.approx(10 / 20, abs=0.05)
    assert table.loc["popular", "recall@10"] == pytest.approx(
        table.loc["popular", "expected recall@10"], abs=0.02
    )


def test_expected_recall_is_the_mean_over_every_possible_sample():
    ahead = [True] * 3 + [False] * 5
    hits = [sum(sample) < 2 for sample in itertools.combinations(ahead, 4)]
    cases = pd.DataFrame({"rank": [4, 1, np.inf], "pool": [8, 0, 8]})
    assert expected_hits(cases, candidates=4, n=2).tolist() == pytest.approx([np.mean(hits), 1, 0])
