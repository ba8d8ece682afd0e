"""Ordinary calls that must never give a plausible wrong answer."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recutils as ru


@pytest.fixture(scope="module")
def undeclared(planted):
    return ru.Ratings.from_frame(planted.to_frame())


def genres(lists):
    return lists.item.str[1:].astype(int) % 3


def test_one_unknown_user_is_answered_and_marked(planted):
    fitted = ru.BiasedMF().fit(planted)
    assert fitted.predict_frame(["new", 100], "i00").fallback.tolist() == [True, False]
    assert fitted.recommend(["new", 100], n=3).attrs == {"fallback": 3, "unknown_users": 1}


def test_predictions_whose_ids_match_nothing_are_refused(planted):
    predictions = planted.to_frame().rename(columns={"rating": "prediction"})
    with pytest.raises(ru.DataError, match=r"'100\.0'"):
        ru.Evaluator(planted, predictions.assign(user=predictions.user.astype(float).astype(str))).ndcg_at_k()


def test_ids_may_come_as_any_single_column(planted):
    fitted, pairs = ru.Baseline().fit(planted), planted.to_frame()
    wanted, arrow = fitted.predict(pairs.user, pairs.item), pa.table(pairs)
    for users, items in [(pairs[["user"]], pairs[["item"]]), (arrow["user"], arrow["item"])]:
        np.testing.assert_array_equal(fitted.predict(users, items), wanted)


def test_plain_tables_and_a_single_model_are_accepted(planted):
    split = ru.random_split(planted)
    train, test = (half.to_frame() for half in split)
    wanted = ru.compare([ru.Baseline()], split, k=None)
    for data in (ru.Split.of(train, test), (train, test), ru.Split.of(pa.table(train), pa.table(test))):
        pd.testing.assert_frame_equal(ru.compare(ru.Baseline(), data, k=None), wanted)
    assert len(ru.compare(ru.Baseline(), pa.table(train), metrics=["RMSE"])) == 1


def test_a_new_persons_ratings_must_be_near_an_undeclared_scale(undeclared):
    fitted = ru.BiasedMF().fit(undeclared)
    assert len(fitted.recommend_new({"i00": 0.5})) == 10
    with pytest.raises(ru.DataError, match="90 is outside the scale 1 to 5"):
        fitted.recommend_new({"i00": 90})


def test_a_new_persons_list_may_be_plain_partly_unknown_or_empty(planted):
    fitted = ru.EASE().fit(planted)
    wanted = fitted.recommend_new({"i01": 5, "i04": 5})
    assert fitted.recommend_new(["i01", "i04"]).equals(wanted)
    with pytest.warns(UserWarning, match="Left out 1 item"):
        partly = fitted.recommend_new({"i01": 5, "nope": 1, "i04": 5})
    assert partly.equals(wanted) and partly.attrs["unknown_items"] == 1
    counts = planted.item_counts[planted.items.get_indexer(fitted.recommend_new({}).item)]
    assert counts.tolist() == sorted(planted.item_counts, reverse=True)[:10]


@pytest.mark.parametrize(
    "model",
    [ru.EASE(), ru.IALS(), ru.PureSVD(3), ru.NNCosNgbr(), ru.BayesianMF(), ru.SVDpp(), ru.ItemKNN()],
    ids=lambda model: model.label,
)
def test_a_dislike_alone_does_not_bring_that_items_neighbours(model, planted):
    fitted = model.fit(planted)
    assert (genres(fitted.recommend_new({"i01": 5}, n=5)) == 1).sum() >= 3
    assert (genres(fitted.recommend_new({"i01": 1}, n=5)) == 1).sum() == 0


def test_a_bootstrap_sample_never_sums_ratings(planted):
    with pytest.warns(UserWarning, match="Left out 6 repeats"):
        sample = planted.subset(np.array([3, 9] + [3] * 6))
    assert sample.value.tolist() == planted.value[[3, 9]].tolist()
    assert sample.by_user.sum() == sample.value.sum()


def test_relabelled_stars_have_the_same_relevant_ratings(planted):
    frame = planted.to_frame()
    tenths = ru.Ratings.from_frame(
        frame.assign(rating=np.array([0.1, 0.3, 0.5, 0.7, 0.9])[frame.rating.astype(int) - 1])
    )
    assert np.array_equal(tenths.value >= tenths.liked, planted.value >= 4)


def test_one_very_active_user_is_refused_at_once(table):
    ratings = table(*[("bot", item, 1 + item % 5) for item in range(20_000)], ("ann", 0, 5))
    with pytest.raises(ru.NotApplicable, match="over 10,000 items"):
        ru.NNCosNgbr().fit(ratings).recommend("ann")


def test_a_description_shows_nobodys_own_mark(table):
    marks = table(*[(user, "exam", mark) for user, mark in enumerate([23, 41, 58, 64, 97])])
    assert "from about 20 to 100" in repr(marks)


def test_an_items_table_that_hardly_matches_is_noted(planted):
    with pytest.warns(UserWarning, match=r"6 of the 60 items \(10%\)"):
        assert "10%" in repr(planted.with_items(planted.item_attributes.head(6)))
