"""The named data sets, and the splits published with them."""

import csv
import gzip
from collections.abc import Callable
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from recutils import bundle
from recutils.data import netflix
from recutils.data.downloads import Download, Files, MissingData, files_in, locate
from recutils.data.ids import look_up
from recutils.data.items import year_in
from recutils.data.ratings import Ratings, Source
from recutils.data.splits import Split, hold_out
from recutils.errors import DataError
from recutils.threads import in_blocks

_COLUMNS = ["user", "item", "rating", "timestamp"]
_GENRES = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror|"
    "Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)
_OCCUPATIONS = (
    "other|academic/educator|artist|clerical/admin|college/grad student|customer service|doctor/health care|"
    "executive/managerial|farmer|homemaker|K-12 student|lawyer|programmer|retired|sales/marketing|scientist|"
    "self-employed|technician/engineer|tradesman/craftsman|unemployed|writer"
)


def _file(files: Files, name: str) -> bytes:
    if name not in files:
        raise MissingData(f"This copy of the data has no {name}. Put it beside the ratings file.")
    return files[name].read_bytes()


def _table(files: Files, name: str, names: list[str], sep: str, **options: Any) -> pd.DataFrame:
    """A file whose layout is known, so nothing is sniffed."""
    data = gzip.decompress(_file(files, name)) if name.endswith(".gz") else _file(files, name)
    if sep == "::":  # pandas' fast parser takes one character
        data, sep = data.replace(b"::", b"\t"), "\t"
    options = {"encoding": "latin-1", "keep_default_na": False, "na_values": ["", "?"], **options}
    try:
        return pd.read_csv(BytesIO(data), sep=sep, names=names, **options)
    except ValueError as error:
        raise DataError(f"{name} is not laid out as the published file is: {error}") from error


def _with_year(films: pd.DataFrame) -> pd.DataFrame:
    year = year_in(films["title"])
    return films.assign(title=films["title"].str.strip(), year=year)[["item", "title", "year", "genres"]]


def _ml_small(files: Files) -> Ratings:
    ratings = Ratings.from_frame(_table(files, "ratings.csv.gz", _COLUMNS, ",", header=0), (0.5, 5))
    columns = ["item", "title", "year", "genres"]
    blank = ["", "(no genres listed)"]
    films = _table(files, "movies.csv.gz", columns, ",", header=0, encoding="utf-8", na_values=blank)
    return ratings.with_items(films)


def _ml_100k(files: Files) -> Ratings:
    genres = _GENRES.split("|")
    films = _table(files, "u.item", ["item", "title", "release", "video", "url", *genres], "|")
    named = np.array(genres[1:])
    films["genres"] = ["|".join(named[flags]) or None for flags in films[genres[1:]].to_numpy(bool)]
    people = _table(files, "u.user", ["user", "age", "gender", "occupation", "zip"], "|").drop(columns="zip")
    ratings = Ratings.from_frame(_table(files, "u.data", _COLUMNS, "\t"), (1, 5))
    return ratings.with_items(_with_year(films)).with_users(people)


def _ml_1m(files: Files) -> Ratings:
    films = _table(files, "movies.dat", ["item", "title", "genres"], "::", quoting=csv.QUOTE_NONE)
    people = _table(files, "users.dat", ["user", "gender", "age", "occupation", "zip"], "::")
    people["occupation"] = np.array(_OCCUPATIONS.split("|"))[people["occupation"]]
    frame = _table(files, "ratings.dat", _COLUMNS, "::")
    if frame["timestamp"].isna().all():
        ratings = Ratings.from_frame(frame[_COLUMNS[:3]], (1, 5)).noted("This copy has no timestamps.")
    else:
        ratings = Ratings.from_frame(frame, (1, 5))
    return ratings.with_items(_with_year(films)).with_users(people[["user", "age", "gender", "occupation"]])


def _lastfm(files: Files) -> Ratings:
    frame = _table(files, "user_artists.dat", ["user", "item", "plays"], "\t", header=0)
    plays = frame.groupby("user")["plays"]
    frame["rating"] = 1 + 5 * (plays.rank() - 0.5) // plays.transform("size")
    options = {"header": 0, "encoding": "utf-8", "quoting": csv.QUOTE_NONE, "na_values": [""]}
    artists = _table(files, "artists.dat", ["item", "title", "url", "picture"], "\t", **options)
    rule = "Play counts became ratings: 1 to 5 is the fifth of the user's own counts that a count falls in."
    return Ratings.from_frame(frame, (1, 5)).with_items(artists[["item", "title"]]).noted(rule)


def _epinions(files: Files) -> Ratings:
    return Ratings.from_frame(_table(files, "ratings_data.txt", _COLUMNS[:3], r"\s+"), (1, 5))


def _book_crossing(files: Files) -> Ratings:
    options = {"header": 0, "dtype": {"item": str}, "escapechar": "\\", "na_values": []}
    frame = _table(files, "BX-Book-Ratings.csv", _COLUMNS[:3], ";", **options)
    rated = frame["rating"] != 0
    note = f"Left out {np.sum(~rated):,} rows whose 0 means 'not rated'."
    return Ratings.from_frame(frame[rated], (1, 10)).noted(note)


def _oulad(files: Files) -> Ratings:
    frame = _table(files, "studentAssessment.csv", ["item", "user", "day", "banked", "rating"], ",", header=0)
    marked = frame["rating"].notna()
    note = f"Users are students and items are assessments. Left out {np.sum(~marked):,} rows with no mark."
    return Ratings.from_frame(frame[marked], (0, 100)).noted(note)


@dataclass(frozen=True)
class Dataset:
    read: Callable[[Files], Ratings]
    files: tuple[str, ...]  # any one of these shows that a copy is present
    size: int  # ratings in the published set
    download: Download | None = None
    splits: tuple[str, ...] = ()


_GROUPLENS = "https://files.grouplens.org/datasets"
DATASETS = {
    "ml-small": Dataset(_ml_small, ("ratings.csv.gz",), 100_004),
    "ml-100k": Dataset(
        _ml_100k,
        ("u.data",),
        100_000,
        Download(
            f"{_GROUPLENS}/movielens/ml-100k.zip",
            "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
        ),
        ("ua", "ub", "u1", "u2", "u3", "u4", "u5"),
    ),
    "ml-1m": Dataset(
        _ml_1m,
        ("ratings.dat",),
        1_000_209,
        Download(
            f"{_GROUPLENS}/movielens/ml-1m.zip",
            "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ),
    ),
    "lastfm": Dataset(
        _lastfm,
        ("user_artists.dat",),
        92_834,
        Download(
            f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip",
            "6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c",
        ),
    ),
    "epinions": Dataset(
        _epinions,
        ("ratings_data.txt",),
        664_824,
        Download(
            "https://static.preferred.ai/cornac/datasets/epinions/ratings_data.zip",
            ratings_sha256="6da14f79369cf882911a271efd5f4575bc4292d0497ccf3190b6421a6d198e42",
        ),
    ),
    "book-crossing": Dataset(  # no hash of this mirror is known, so the count is the only check
        _book_crossing,
        ("BX-Book-Ratings.csv",),
        433_671,
        Download("https://cdn.freecodecamp.org/project-data/books/book-crossings.zip"),
    ),
    "oulad": Dataset(
        _oulad,
        ("studentAssessment.csv",),
        173_739,
        Download(
            "https://archive.ics.uci.edu/static/public/349/open+university+learning+analytics+dataset.zip",
            "f2ed1902616c1fe8d2824d872c0b7d2d72be435bf0124d077044fe4be2c6d3e4",
        ),
    ),
    "netflix": Dataset(netflix.read_netflix, netflix.FIRST_FILES, 100_480_507, splits=("probe",)),
}


def _dataset(name: str) -> Dataset:
    if name not in DATASETS:
        raise DataError(f"There is no data set called {name!r}. The names are {', '.join(DATASETS)}.")
    return DATASETS[name]


def _files(name: str) -> Files:
    dataset = _dataset(name)
    return files_in(bundle.DATA / name) or locate(name, dataset.files, dataset.download)


def load_dataset(name: str) -> Ratings:
    """One of `DATASETS`: bundled, found under RECUTILS_DATA, or else downloaded once."""
    dataset, files = _dataset(name), _files(name)
    ratings = dataset.read(files)
    doubt = []
    if netflix.SIMULATED in files:
        doubt = [
            "These are simulated ratings in Netflix's file format. No result on them is a Netflix result."
        ]
    elif len(ratings) != dataset.size:
        doubt = [
            f"This copy is not the published {name} data: it has {len(ratings):,} ratings, not "
            f"{dataset.size:,}. Results on it cannot be compared with published figures."
        ]
    return replace(ratings, source=Source(name, not doubt, (*doubt, *ratings.source.notes)))


def _check_split(name: str, split: str) -> None:
    if split not in (splits := _dataset(name).splits):
        raise DataError(f"{name} has no published split {split!r}; it has {', '.join(splits) or 'none'}.")


def load_split(name: str, split: str) -> Split:
    """A published split: ua, ub or u1 to u5 of ml-100k, or the probe of netflix."""
    _check_split(name, split)
    return published_split(load_dataset(name), split)


def published_split(ratings: Ratings, split: str) -> Split:
    """Split ratings that came from `load_dataset`. The test pairs are taken out of the training half."""
    _check_split(ratings.source.name, split)
    files = _files(ratings.source.name)
    if split == "probe":
        users, items, _, _ = netflix.parse("probe.txt", _file(files, "probe.txt"), rated=False)
    else:
        users, items = _table(files, f"{split}.test", _COLUMNS, "\t")[["user", "item"]].to_numpy().T
    user, item = look_up(ratings.users, users), look_up(ratings.items, items)
    width = np.int64(len(ratings.items))
    pairs = pd.Index((user * width + item)[(user >= 0) & (item >= 0)]).unique()
    pairs.get_indexer(pairs[:1])  # builds the hash table before threads share it

    def tested(start: int, stop: int) -> np.ndarray:
        return pairs.get_indexer(ratings.user[start:stop] * width + ratings.item[start:stop]) >= 0

    held = np.concatenate(in_blocks(tested, len(ratings), 2**22))
    if absent := len(users) - held.sum():
        ratings = ratings.noted(
            f"{absent:,} of the {len(users):,} {split} pairs are not among these ratings."
        )
    return hold_out(ratings, held)
