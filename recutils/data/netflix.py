"""The Netflix Prize file formats: reading a user's own copy, and writing simulated files of that shape."""

import tarfile
from collections.abc import Iterable, Iterator
from fnmatch import filter as matching
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from recutils.data.downloads import Files
from recutils.data.ratings import Ratings
from recutils.data.simulation import simulate_ratings
from recutils.errors import DataError
from recutils.threads import in_blocks, kernel, progress

FIRST_FILES = ("mv_0000001.txt", "training_set.tar", "combined_data_1.txt")
SIMULATED = "SIMULATED.txt"  # marks a folder that `write_netflix` made
_NEWLINE, _COLON, _COMMA, _DASH, _ZERO, _NINE = b"\n:,-09"


@kernel
def _scan(
    text: np.ndarray, rated: bool, user: np.ndarray, item: np.ndarray, stars: np.ndarray, date: np.ndarray
) -> int:
    """Fill the arrays from `film:` and `user,stars,date` lines. Returns the rows, or minus a bad line."""
    rows = line = film = field = digits = number = first = second = 0
    for place in range(len(text) + 1):
        byte = text[place] if place < len(text) else _NEWLINE
        if _ZERO <= byte <= _NINE and digits < 8:
            number, digits = 10 * number + byte - _ZERO, digits + 1
        elif byte == _COMMA and digits > 0:
            first, second = (number, 0) if field == 0 else (first, number)
            field, number, digits = field + 1, 0, 0
        elif byte == _COLON and field == 0 and digits > 0:
            film, field, number, digits = number, -9, 0, 0
        elif byte == _NEWLINE:
            line += 1
            if digits > 0 or field > 0:
                whole = field == 2 and digits == 8 and 1 <= second <= 5
                if film == 0 or not (whole if rated else field == 0):
                    return -line
                user[rows], item[rows], stars[rows], date[rows] = (
                    first if rated else number,
                    film,
                    second,
                    number,
                )
                rows += 1
            field = number = digits = 0
        elif byte != 13 and not (byte == _DASH and field == 2):
            return -line - 1
    return rows


def parse(name: str, data: bytes, rated: bool = True) -> list[np.ndarray]:
    """The users, films, stars and dates (as 20051231) of a training file; or, not `rated`, of the probe."""
    columns = [np.empty(data.count(b"\n") + 1, kind) for kind in (np.int32, np.int32, np.int8, np.int32)]
    rows = _scan(np.frombuffer(data, np.uint8), rated, *columns)
    if rows < 0:
        expected = "'user,stars,date' with 1 to 5 stars" if rated else "a user id"
        raise DataError(f"{name}, line {-rows}: expected 'film:' or, below one, {expected}.")
    return [column[:rows] for column in columns]


def _batches(files: Files) -> Iterator[list[tuple[str, bytes]]]:
    """The training files' names and contents, a bounded amount at a time."""
    if films := sorted(matching(files, "mv_*.txt")):
        contents = ((name, files[name].read_bytes()) for name in progress(films, "Reading Netflix"))
        yield from iter(lambda: list(islice(contents, 256)), [])
    elif "training_set.tar" in files:
        with files["training_set.tar"].open("rb") as raw, tarfile.open(fileobj=raw, mode="r|") as tar:
            members = (m for m in progress(tar, "Reading Netflix") if Path(m.name).match("mv_*.txt"))
            contents = ((m.name, file.read()) for m in members if (file := tar.extractfile(m)))
            yield from iter(lambda: list(islice(contents, 256)), [])
    else:
        for name in progress(sorted(matching(files, "combined_data_*.txt")), "Reading Netflix"):
            yield [(name, files[name].read_bytes())]


def _parse_batch(batch: list[tuple[str, bytes]]) -> list[np.ndarray]:
    parsed = in_blocks(lambda start, _: parse(*batch[start]), len(batch), 1)
    return [np.concatenate(column) for column in zip(*parsed, strict=True)]


def _encoded(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Codes and distinct values, by a table: much faster than hashing 100 million numbers."""
    present = np.zeros(max(int(part.max(initial=0)) for part in parts) + 1, bool)
    for part in parts:
        present[part] = True
    code = np.cumsum(present, dtype=np.int32) - 1
    codes = np.concatenate([code[part] for part in parts])
    parts.clear()  # frees them before the next column is built
    return codes, np.flatnonzero(present)


def titles(text: str) -> pd.DataFrame:
    """Titles hold unquoted commas, and unknown years read NULL."""
    rows = [line.strip().split(",", 2) for line in text.split("\n") if line.strip()]
    if bad := [row for row in rows if len(row) < 3 or not row[0].isdecimal()]:
        raise DataError(f"The Netflix titles hold {','.join(bad[0])!r} where 'film,year,title' is expected.")
    films = pd.DataFrame(rows, columns=["item", "year", "title"]).astype({"item": np.int64})
    return films.assign(year=pd.to_numeric(films["year"], errors="coerce"))[["item", "title", "year"]]


def from_batches(batches: Iterable[list[tuple[str, bytes]]]) -> Ratings:
    """Times are Unix seconds, as in MovieLens, and in 32 bits to save memory."""
    columns = [list(column) for column in zip(*map(_parse_batch, batches), strict=True)]
    if not columns or not sum(map(len, columns[0])):
        raise DataError("The Netflix files hold no ratings.")
    (user, users), (item, items), (day, days) = (_encoded(columns[place]) for place in (0, 1, 3))
    dates = pd.to_datetime(days.astype(str), format="%Y%m%d", errors="coerce")
    if not (dates.year < 2038).all():
        raise DataError(f"The Netflix files hold an impossible date, {days[~(dates.year < 2038)][0]}.")
    day[:] = dates.as_unit("s").asi8.astype(np.int32)[day]
    ids = pd.Index(users, name="user"), pd.Index(items, name="item")
    ratings = Ratings(*ids, user, item, np.concatenate(columns[2], dtype=np.float64), day, (1, 5))
    return ratings.without_repeats()


def read_netflix(files: Files) -> Ratings:
    ratings = from_batches(_batches(files))
    for name in matching(files, "movie_titles.???")[:1]:
        ratings = ratings.with_items(titles(files[name].read_bytes().decode("latin-1")))
    return ratings


def write_netflix(
    folder: str | Path,
    users: int = 480_189,
    items: int = 17_770,
    count: int = 100_000_000,
    probe: int = 1_400_000,
    seed: int = 0,
) -> None:
    """Write simulated ratings, titles and a probe in the original formats, into a new or empty folder."""
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise DataError(f"{folder} is not empty. Simulated files go into a folder of their own.")
    if not 0 < probe < count:
        raise ValueError(f"The probe must be a part of the {count:,} ratings, not {probe:,} of them.")
    by_item = simulate_ratings(users, items, count, seed).by_item
    rng = np.random.default_rng([seed, 1])
    ids = np.sort(rng.choice(5 * users, users, replace=False)) + 1  # real ids have gaps
    held = np.zeros(count, bool)
    held[rng.choice(count, probe, replace=False)] = True
    (folder / "training_set").mkdir(parents=True)
    (folder / SIMULATED).write_text(f"Simulated by recutils with seed {seed}. This is not Netflix's data.\n")
    titles = (f"{film},{rng.integers(1930, 2006)},Simulated film {film}\n" for film in range(1, items + 1))
    (folder / "movie_titles.txt").write_text("".join(titles))
    with open(folder / "probe.txt", "w") as probe_file:
        for film in progress(range(1, items + 1), "Writing films"):
            rows = slice(*by_item.indptr[film - 1 : film + 1])
            raters = ids[by_item.indices[rows]]
            dates = np.datetime64("2000-01-01") + rng.integers(0, 2192, len(raters))
            table = pa.table({"user": raters, "stars": by_item.data[rows].astype(np.int8), "date": dates})
            with open(folder / "training_set" / f"mv_{film:07}.txt", "wb") as file:
                file.write(b"%d:\n" % film)
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
            if held[rows].any():
                print(f"{film}:", *raters[held[rows]], sep="\n", file=probe_file)
