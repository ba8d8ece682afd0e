"""The forms in which new people are given, and people whom a split held out."""

import pandas as pd
import pyarrow
import pytest

import recutils as ru

ROWS = pd.DataFrame({"user": list("aabbbcc"), "item": [0, 1, 1, 2, 3, 3, 4], "rating": [5, 1, 4, 5, 2, 3, 5]})


@pytest.fixture(scope="module")
def of_ratings():
    return ru.EASE().fit(ROWS)


@pytest.fixture(scope="module")
def of_events():
    return ru.EASE().fit(ROWS.drop(columns="rating"))


def test_a_series_is_a_list_if_named_item_and_else_is_indexed_by_item(of_ratings, of_events):
    items = pd.Series([3, 4], name="item")
    for fitted in (of_ratings, of_events):
        assert fitted.recommend_new(items).equals(fitted.recommend_new([3, 4]))
        for counts in (items.value_counts(), items.to_frame().groupby("item")["item"].count()):
            assert fitted.recommend_new(counts).equals(fitted.recommend_new({3: 1, 4: 1}))
    assert of_ratings.recommend_new(pd.Series({3: 5, 4: 2})).equals(of_ratings.recommend_new({3: 5, 4: 2}))


def test_a_series_whose_index_may_be_row_numbers_is_refused(of_ratings, of_events):
    for fitted, series in (
        (of_events, pd.Series({3: 5})),
        (of_ratings, pd.Series([3, 4])),
        (of_ratings, ROWS["rating"][2:4]),
    ):
        with pytest.raises(ru.DataError, match=r"tolist\(\).*to_dict\(\)"):
            fitted.recommend_new(series)


def test_a_model_of_events_refuses_stars(of_events):
    for stars in (ROWS, ru.Ratings.from_frame(ROWS)):
        with pytest.raises(ru.DataError, match="fitted on events, and these are ratings"):
            of_events.recommend_new(stars)
    plain = of_events.recommend_new(ROWS[["user", "item"]])
    assert of_events.recommend_new(ROWS.assign(rating=1)).equals(plain)
    assert of_events.recommend_new(ROWS.assign(count=1)).equals(plain)


def test_an_empty_table_holds_no_people(of_ratings):
    lists = of_ratings.recommend_new(ROWS[:0])
    assert (len(lists), list(lists)) == (0, ["user", "item", "rank", "score"])
    assert len(of_ratings.recommend_new({})) == 5


def test_a_table_with_no_user_is_one_person_unless_another_column_may_hold_users(of_ratings):
    own = ROWS[["item", "rating"]][:2]
    for table in (own, pyarrow.Table.from_pandas(own)):
        assert of_ratings.recommend_new(table).equals(of_ratings.recommend_new({0: 5, 1: 1}))
    with pytest.raises(ru.DataError, match="no column 'user'"):
        of_ratings.recommend_new(ROWS.rename(columns={"user": "customer"}))


def test_ids_that_a_split_held_out_are_marked_like_unknown_ones():
    fitted = ru.Baseline().fit(ru.Split.of(ROWS[:5], ROWS[5:]).train)
    assert fitted.predict_frame(["c", "a", "a"], [1, 4, 2]).fallback.tolist() == [True, True, False]
    assert fitted.recommend("c", n=2).attrs == {"fallback": 2, "unknown_users": 1}
