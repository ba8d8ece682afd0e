import numpy as np
import pandas as pd
import pytest

from recutils.data.ids import encode, hash_ids, look_up


@pytest.mark.parametrize("known", [[7, 8], ["7", "8"], [7.0, 8.0]])
@pytest.mark.parametrize(
    "asked", [7, "7", 7.0, np.int32(7), [7], np.array(["7"]), pd.Series([7], dtype="Int64")]
)
def test_a_number_and_its_text_are_one_id(known, asked):
    assert look_up(pd.Index(known), asked).tolist() == [0]


def test_other_spellings_are_other_ids():
    assert look_up(pd.Index([7]), ["007", 7, None, 7.5]).tolist() == [-1, 0, -1, -1]
    assert look_up(pd.Index(["007", "7", "NA"]), [7, "NA", "007"]).tolist() == [1, 2, 0]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_codes_follow_the_sorted_ids(dtype):
    codes, ids = encode(pd.Series(["b", 7, "7", "a"], dtype=dtype), "user")
    assert (codes.tolist(), ids.tolist()) == ([2, 0, 0, 1], ["7", "a", "b"])


@pytest.mark.parametrize(
    "ids",
    [
        pd.Index([7, -8]),
        pd.Index([7, -8], dtype="Int32"),
        pd.Index([7.0, -8.0]),
        pd.Index(["7", "-8"]),
        pd.Index([7.0, "-8"]),
    ],
)
def test_an_id_is_hashed_as_its_text(ids):
    hashes = hash_ids(ids)
    assert hashes.dtype == np.uint64
    assert hashes.tolist() == pd.util.hash_array(np.array(["7", "-8"], object)).tolist()


def test_other_spellings_have_other_hashes():
    assert len(set(hash_ids(pd.Index(["007", "7", 7.5, 2**60, 2**60 + 1])))) == 5


def test_hashes_follow_ids_and_not_codes(table):
    numbers = table((9, 20, 1), (10, 100, 2))
    text = table(("9", "20", 1), ("10", "100", 2), ("0", "0", 3))
    assert text.user_hashes[look_up(text.users, numbers.users)].tolist() == numbers.user_hashes.tolist()
    assert text.item_hashes[look_up(text.items, numbers.items)].tolist() == numbers.item_hashes.tolist()
    assert not set(numbers.user_hashes) & set(numbers.item_hashes)
