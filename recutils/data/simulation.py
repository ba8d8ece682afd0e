"""Seeded stand-ins for data that is private or too large to ship. Each is named as simulated."""

import numpy as np
import pandas as pd

from recutils.data.ratings import Ratings, Source
from recutils.threads import in_blocks

# Per cent of grades from F to A, about as a selective college gives them.
_GRADE_SHARES = np.array([0.4, 0.1, 0.3, 0.2, 1, 2.5, 3, 6, 15, 18.5, 26, 27])


def _ids(count: int, name: str) -> pd.Index:
    return pd.Index(np.arange(1, count + 1), name=name)


def _share_out(total: int, weights: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers from 1 to `most`, roughly in proportion to `weights`, that sum to `total`."""
    counts = np.ones(len(weights), np.int64)
    while left := total - counts.sum():
        room = weights * (counts < most)
        counts = np.minimum(counts + rng.multinomial(left, room / room.sum()), most)
    return counts


def simulate_transcripts(grades: int = 130_000, seed: int = 0) -> Ratings:
    """Grades from 1 (F) to 12 (A): ability, less the course's difficulty, plus aptitude for its subject.

    Students take about 22 courses, many of them in their major, which is a subject that they are good at.
    """
    if grades < 1:
        raise ValueError(f"grades must be at least 1, not {grades}.")
    rng = np.random.default_rng(seed)
    students, courses = max(1, grades // 22), int(np.clip(grades // 85, 60, 3000))
    subjects = min(30, courses // 15)
    subject = np.arange(courses) % subjects
    ability = rng.normal(0, 0.55, students)
    difficulty = rng.normal(0, 0.3, courses) + rng.normal(0, 0.25, subjects)[subject]
    aptitude = rng.normal(0, 0.17, (students, 3)) @ rng.normal(size=(3, subjects))  # subjects are related
    aptitude += rng.normal(0, 0.2, aptitude.shape)
    major = np.argmax(3 * aptitude + rng.gumbel(size=aptitude.shape), axis=1)
    appeal = rng.normal(0, 1, courses) + np.log(subjects / 2) * (subject == np.arange(subjects)[:, None])
    loads = _share_out(grades, rng.uniform(4, 36, students), 48, rng)  # first-years up to graduates

    # The largest of the appeals plus Gumbel noise are a weighted draw without replacement.
    taken = [
        np.argpartition(-appeal[m] - rng.gumbel(size=courses), n)[:n].copy()
        for m, n in zip(major, loads, strict=True)
    ]
    user, item = np.repeat(np.arange(students, dtype=np.int32), loads), np.concatenate(taken).astype(np.int32)
    merit = ability[user] - difficulty[item] + aptitude[user, subject[item]] + rng.normal(0, 0.65, grades)
    value = 1.0 + np.searchsorted(np.quantile(merit, np.cumsum(_GRADE_SHARES)[:-1] / 100), merit)
    source = Source(
        "simulated transcripts", notes=(f"Simulated with seed {seed}: these are nobody's grades.",)
    )
    ratings = Ratings(
        _ids(students, "user"), _ids(courses, "item"), user, item, value, None, (1, 12), source=source
    )
    return ratings.with_items(
        pd.DataFrame({"item": ratings.items, "subject": [f"subject {s + 1}" for s in subject]})
    )


def simulate_ratings(users: int, items: int, count: int, seed: int = 0) -> Ratings:
    """`count` ratings from 1 to 5: biases plus low-rank taste, with skewed activity and popularity."""
    if not 0 < users <= count <= users * items:
        raise ValueError(
            f"{users:,} users of {items:,} items give {users:,} to {users * items:,} ratings, not {count:,}."
        )
    rng = np.random.default_rng(seed)
    rank, groups = 8, 32
    counts = _share_out(count, rng.lognormal(0, 1.2, users), items, rng)
    starts = np.concatenate([[0], np.cumsum(counts)])
    group, centres = rng.integers(groups, size=users), rng.normal(0, 0.7, (groups, rank))
    tastes = (centres[group] + rng.normal(0, 0.7, (users, rank))).astype(np.float32)
    traits = rng.normal(0, 0.17, (items, rank)).astype(np.float32)
    fame = rng.normal(size=items)
    user_bias, item_bias = rng.normal(3.4, 0.4, users), 0.15 * fame + rng.normal(0, 0.4, items)
    favourites = np.argsort(-fame - 1.5 * centres @ traits.T).astype(np.int32)  # people pick what they like
    user = np.repeat(np.arange(users, dtype=np.int32), counts)
    item, value = np.empty(count, np.int32), np.empty(count)

    def fill(start: int, stop: int) -> None:
        rng, who = np.random.default_rng([seed, 2, start]), user[start:stop]
        nth, load = np.arange(start, stop) - starts[who], counts[who]
        # A user's nth pick comes from the nth slice of a Zipf-like curve, so no pick can repeat.
        depth = (3000 ** ((nth + rng.random(len(who))) / load) - 1) / 2999
        item[start:stop] = what = favourites[group[who], nth + (depth * (items - load + 1)).astype(np.int64)]
        liking = user_bias[who] + item_bias[what] + np.einsum("ij,ij->i", tastes[who], traits[what])
        value[start:stop] = np.clip(np.rint(liking + rng.normal(0, 0.75, len(who))), 1, 5)

    in_blocks(fill, count, 2**18, "Simulating")
    source = Source("simulated ratings", notes=(f"Simulated with seed {seed}: these are nobody's ratings.",))
    return Ratings(_ids(users, "user"), _ids(items, "item"), user, item, value, None, (1, 5), source=source)
