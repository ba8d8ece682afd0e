"""Ratings from the files that people have. Nothing is left out without a note."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from recutils.data import cells, columns, netflix
from recutils.data.columns import Column
from recutils.data.grades import grade_points, spelling
from recutils.data.ratings import Ratings, Source
from recutils.data.tables import Table, counted
from recutils.errors import DataError

_TIME_LIKE = r"(?:\d\W?){8}|\d[-/.]\w+[-/.]\d|[A-Za-z\d],? \d{4}"


def _checked_scale(scale: tuple[float, float] | list[float] | None) -> tuple[float, float] | None:
    if scale is None:
        return None
    try:
        low, high = map(float, [] if isinstance(scale, str) else scale)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise DataError(f"scale= (--scale) must be the lowest and the highest rating, not {scale!r}.")
    return low, high


def _roles(table: Table, chosen: dict[str, Column | list[Column] | None]) -> dict[str, list[int]]:
    """The columns of the user, item, rating and (if there is one) timestamp."""
    roles = {
        role: [columns.named(table, role, name) for name in (names if isinstance(names, list) else [names])]
        for role, names in chosen.items()
        if names is not None
    }
    rest = [role for role in chosen if role not in roles]
    filled = [at for at in table.cells if (table.cells[at] != "").any()]

    def taken() -> list[int]:
        return [at for positions in roles.values() for at in positions]

    def free() -> list[int]:
        return [at for at in filled if at not in taken()]

    if table.header:
        for role in rest:
            if (at := columns.usual(table, role, taken())) is not None:
                roles[role] = [at]
        missing = [role for role in ("user", "item", "rating") if role not in roles]
        if missing in (["user"], ["item"]) and len(free()) == 1 and not table.cells[free()[0]].is_unique:
            roles[missing[0]] = free()  # user, wine, rating; but never a column of row numbers
    else:  # only the usual order is safe to assume: three columns, or a fourth of dates or Unix times
        timed = len(filled) > 3 and table.cells[filled[-1]].head(1000).str.contains(_TIME_LIKE).mean() > 0.5
        if timed and "timestamp" in rest and filled[-1] in free():
            roles["timestamp"] = filled[-1:]
        if len(filled) - timed > 3 and "rating" in rest:
            raise columns.not_found(table, "rating")
        roles |= {role: [at] for role, at in zip([r for r in rest if r != "timestamp"], free(), strict=False)}
    for role in ("user", "item", "rating"):
        if not roles.get(role):
            raise columns.not_found(table, role)
    if twice := [at for at in taken() if taken().count(at) > 1]:
        raise DataError(f"In {table.name}, {table.label(twice[0])} is chosen twice.")
    found = (f"{role} from {' and '.join(map(table.label, roles[role]))}" for role in chosen if role in roles)
    order = "" if table.header else " There is no header."
    table.notes.insert(0, f"Read {counted(len(table.cells), 'row')}: {', '.join(found)}.{order}")
    return roles


def _values(
    table: Table,
    column: pd.Series,
    scale: tuple[float, float] | None,
    grades: dict[str, float | None] | None,
    unrated: float | str | None,
    decimal: str | None,
) -> tuple[np.ndarray, tuple[float, float] | None]:
    """Each row's rating or NaN, and the scale if it is known."""
    codes, labels = cells.distinct(column)
    counts, points = np.bincount(codes), grade_points(grades)
    value = cells.numbers(table, labels, decimal).copy()
    marks = labels.map(spelling)
    skipped = cells.mask(marks == spelling(unrated)) & (unrated is not None)
    skipped |= value == pd.to_numeric(str(unrated), errors="coerce")
    graded = cells.mask(marks.isin(points)) & ~skipped
    blank = cells.is_blank(labels) & ~graded & ~skipped
    earned = np.array([points.get(mark) for mark in marks], float)
    letters, plain = graded & ~np.isnan(earned), np.isfinite(value) & ~graded & ~skipped
    lettered = counts[letters].sum() > counts[plain].sum()
    if all(to is None for to in (grades or {}).values()):  # only the user's map can put both on one scale
        letters, plain = letters & lettered, plain & (not lettered)
    no_points = graded & np.isnan(earned)
    fault = "is not a known grade" if lettered else "is not a number"
    advice = f"Correct it, or give its points (or None, to leave it out) with {table.option('grades')}."
    table.refuse(labels, ~(letters | plain | no_points | blank | skipped), f"{fault}. {advice}")
    value = np.where(letters, earned, np.where(plain, value, np.nan))
    if scale:
        fault = f"is outside the scale {scale[0]:g} to {scale[1]:g}."
        advice = f"If it means 'not rated', use {table.option('unrated')}."
        table.refuse(labels, (value < scale[0]) | (value > scale[1]), f"{fault} {advice}")
    if letters.any():
        low, high = (end(to for to in points.values() if to is not None) for end in (min, max))
        table.notes.append(f"Grades became points from {low:g} to {high:g}.")
        scale = scale or (None if plain.any() or low == high else (low, high))

    for rows, noun, why in (
        (blank, "blank rating", ""),
        (no_points, "mark", f" with no points ({', '.join(sorted(set(marks[no_points])))})"),
        (skipped, "row", f" whose {unrated} means 'not rated'"),
    ):
        if rows.any():
            table.warn(f"Left out {counted(counts[rows].sum(), noun)}{why}.")
    levels = pd.Series(counts[plain]).groupby(value[plain]).sum()
    zeros = levels.iloc[0] if len(levels) > 2 and levels.index[0] == 0 else 0
    if zeros and not scale and zeros > max(levels.sum() / 10, 3 * levels.iloc[1]):  # a spike, not a tail
        table.warn(
            f"{zeros / levels.sum():.0%} of the ratings are 0, and were kept. "
            f"If 0 means 'not rated', use {table.option('unrated', 0)}."
        )
    return value[codes], scale


def _ids(table: Table, rows: pd.DataFrame, positions: list[int]) -> pd.Index:
    first, *rest = (cells.ids(table, rows[at]) for at in positions)
    return first.astype(str).str.cat([part.astype(str) for part in rest], sep=" ") if rest else first


def read_ratings(
    path: str | Path,
    *,
    user: Column | list[Column] | None = None,
    item: Column | list[Column] | None = None,
    rating: Column | None = None,
    timestamp: Column | None = None,
    scale: tuple[float, float] | list[float] | None = None,
    grades: dict[str, float | None] | None = None,
    unrated: float | str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    member: str | None = None,
) -> Ratings:
    """Read a file with one rating a row.

    Columns are found by their usual names, or else taken in the order user, item, rating, time. Where a
    file could mean two things, the error names the option that settles it.

    Args:
        path: Delimited text, xlsx, Parquet or a Netflix training file, which may be gzipped or in a zip.
        user: The column of user ids, by name or by number from 1. A list of columns is joined into one id.
        item: The column of item ids, given in the same way.
        rating: The column of ratings, which may be numbers or letter grades.
        timestamp: The column of times, or "none" to ignore times.
        scale: The lowest and highest rating. Any rating outside them is an error.
        grades: The points for each grade, or None for a mark to leave out, as in `{"A": 4, "WF": None}`.
            By default F to A are worth 1 to 12. A map that gives any points replaces that table.
        unrated: A value, such as 0, that means "not rated". Such rows are left out.
        encoding: The encoding of a text file, such as "latin-1" or "utf-16". It is never guessed.
        separator: What lies between cells, such as "tab" or "~". By default it is detected.
        header: The number of the line that names the columns, or 0 if none does. By default it is detected.
        decimal: The decimal mark, "." or ",". By default it is detected.
        dates: "day-first" or "month-first", for dates such as 01/02/2024.
        sheet: Which sheet of a workbook to read.
        member: Which file of a zip to read.

    Returns:
        The ratings. Their `source.notes` say what was read and what was left out.

    Raises:
        DataError: The file is missing, malformed or ambiguous. The message says where, and what to do.
    """
    path = Path(path).expanduser()
    table, scale = Table(path.name, columns.recogniser(user, item, rating, timestamp)), _checked_scale(scale)
    table.check("decimal", decimal, ".", ",")
    table.check("dates", dates, "day-first", "month-first")
    data = table.unpack(path, member, likely=r"rating|^u\.data")
    if re.match(rb"\d+:\r?\n\d+\r?\n", data):
        raise DataError(f"{table.name} is a Netflix probe: pairs with no ratings. See load_split.")
    if re.match(rb"\d+:\r?\n\d+,", data):
        ratings = netflix.from_batches([[(table.name, data)]])
        return replace(
            ratings,
            source=Source(table.name, notes=("Read as Netflix's film blocks.", *ratings.source.notes)),
        )
    table.load(data, encoding, separator, sheet, least=3)
    table.take_header(header)
    timeless = timestamp in (False, "none")
    roles = _roles(
        table,
        {"user": user, "item": item, "rating": rating, **({} if timeless else {"timestamp": timestamp})},
    )
    value, scale = _values(table, table.cells[roles["rating"][0]], scale, grades, unrated, decimal)
    rated = ~np.isnan(value)
    if not rated.any():
        raise DataError(f"{table.name} has no ratings in {table.label(roles['rating'][0])}.")
    rows = table.cells if rated.all() else table.cells[rated]
    frame = {role: _ids(table, rows, roles[role]) for role in ("user", "item")} | {"rating": value[rated]}
    for at in roles.get("timestamp", []):
        if table.separator:  # a cell lost from the middle of a line would shift the time into the rating
            table.refuse(rows[0], table.widths[rows.index] <= at, "starts a line that has too few cells.")
        if (timeless_rows := cells.is_blank(rows[at]).sum()) < len(rows):
            frame["timestamp"] = cells.times(table, rows[at], decimal, dates)
        if timeless_rows:
            table.notes.append(f"There is no time on {counted(timeless_rows, 'rating')}.")
    return Ratings.from_frame(pd.DataFrame(frame), scale, Source(table.name, notes=tuple(table.notes)))
