import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.data.attributes import item_attributes, matching, meets, tags

FILMS = pd.DataFrame(
    {
        "title": ["Up", "Up", "Heat", "Ran"],
        "genres": ["Comedy|War", "Comedy", "War | Noir", None],
        "year": [1990, 1990, 2000, np.nan],
    }
)


def test_tags_are_the_labels_that_rows_share():
    matrix, names = tags(FILMS)
    assert names.tolist() == [("genres", "Comedy"), ("genres", "War"), ("year", "1990")]
    assert matrix.toarray().tolist() == [[1, 1, 1], [1, 0, 1], [0, 1, 0], [0, 0, 0]]


def test_many_numbers_become_bands_and_prose_becomes_words():
    assert tags(pd.DataFrame({"price": range(16)}))[1][0] == ("price", "0 to 1")
    plots = pd.DataFrame({"plot": ["A heist is on in old Paris", "He is to do a last Heist"]})
    assert tags(plots)[1].tolist() == [("plot", "heist")]


@pytest.mark.parametrize(
    ("name", "wanted", "rows"),
    [
        ("genres", "war", [0, 2]),
        ("genres", ["Noir", "Comedy"], [0, 1, 2]),
        ("year", 2000, [2]),
        ("year", (None, 1995), [0, 1]),
        ("year", [1980, 2000], [2]),
    ],
)
def test_constraints(name, wanted, rows):
    assert np.flatnonzero(meets(FILMS, name, wanted)).tolist() == rows


def test_impossible_constraints_say_which_to_relax():
    assert matching(FILMS, {"genres": "War", "year": 1990}).tolist() == [True, False, False, False]
    with pytest.raises(ru.NotApplicable, match="Relax year=1950: 2 items"):
        matching(FILMS, {"genres": "War", "year": 1950})


def test_absent_attributes_are_named(table):
    with pytest.raises(ValueError, match="no attribute 'genre'"):
        meets(FILMS, "genre", "War")
    with pytest.raises(ru.NotApplicable, match="--items"):
        item_attributes(table(("a", "x", 1)))
