"""Ratings and item attributes from the files that people have. Nothing is left out without a note."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from recutils.data import cells, columns, netflix
from recutils.data.columns import Column
from recutils.data.grades import POINTS, grade_points, spelling
from recutils.data.ratings import Ratings, Source
from recutils.data.tables import Table
from recutils.errors import DataError


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+−]?[.,]?\d[\d.,]*", cell)) or spelling(cell) in POINTS


def _known(*chosen: object) -> Callable[[str], bool]:
    """Tells a column's name: a usual one, or one that the user chose."""
    names = {columns.plain(name) for names in chosen for name in np.ravel(names) if not str(name).isdecimal()}  # type: ignore[call-overload]
    return lambda cell: bool(cell) and (columns.is_known(cell) or columns.plain(cell) in names - {"none"})


def _check_choice(table: Table, option: str, value: object, *choices: str) -> None:
    if value not in (None, *choices):
        raise DataError(f"{table.option(option)} must be {' or '.join(map(repr, choices))}, not {value!r}.")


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

    def free() -> list[int]:
        return [at for at in filled if not any(at in places for places in roles.values())]

    if table.header:
        for role in rest:
            if (
                at := columns.usual(table, role, [at for places in roles.values() for at in places])
            ) is not None:
                roles[role] = [at]
        missing = [role for role in ("user", "item", "rating") if role not in roles]
        if missing in (["user"], ["item"]) and len(free()) == 1 and table.header[free()[0]]:
            roles[missing[0]] = free()  # user, wine, rating
    else:  # only the usual order is safe to assume: three columns, or a fourth of dates or Unix times
        last = table.cells[filled[-1]]
        timed = (
            len(filled) > 3 and last.str.contains(r"\d{8}|\d[-/.]\w+[-/.]\d|[A-Za-z],? \d{4}").mean() > 0.5
        )
        if timed and "timestamp" in rest and filled[-1] in free():
            roles["timestamp"] = filled[-1:]
        if len(filled) - timed > 3 and "rating" in rest:
            raise columns.not_found(table, "rating")
        roles |= {role: [at] for role, at in zip([r for r in rest if r != "timestamp"], free(), strict=False)}
    for role in ("user", "item", "rating"):
        if not roles.get(role):
            raise columns.not_found(table, role)
    used = [at for places in roles.values() for at in places]
    if twice := [at for at in used if used.count(at) > 1]:
        raise DataError(f"In {table.name}, {table.label(twice[0])} is chosen twice.")
    found = (f"{role} from {' and '.join(map(table.label, roles[role]))}" for role in chosen if role in roles)
    order = "" if table.header else " There is no header."
    table.notes.insert(0, f"Read {len(table.cells):,} rows: {', '.join(found)}.{order}")
    return roles


def _values(
    table: Table,
    column: pd.Series,
    scale: tuple[float, float] | None,
    grades: dict[str, float | None] | None,
    unrated: float | str | None,
    decimal: str | None,
) -> tuple[np.ndarray, tuple[float, float] | None, list[str]]:
    """Each row's rating or NaN, the scale if it is known, and what the user should be warned of."""
    codes, labels = cells.distinct(column)
    counts, points = np.bincount(codes), grade_points(grades)
    value = cells.numbers(table, labels, decimal).copy()
    marks = labels.map(spelling)
    skipped = (
        (marks == spelling(unrated)).to_numpy(bool) if unrated is not None else np.zeros(len(labels), bool)
    )
    skipped = skipped | (value == pd.to_numeric(str(unrated), errors="coerce"))
    graded = cells.mask(marks.isin(points)) & ~skipped
    blank = cells.is_blank(labels) & ~graded & ~skipped
    earned = np.array([points.get(mark) for mark in marks], float)
    letters, plain = graded & ~np.isnan(earned), np.isfinite(value) & ~graded & ~skipped
    lettered = counts[letters].sum() > counts[plain].sum()
    if all(to is None for to in (grades or {}).values()):  # only the user's map can put both on one scale
        letters, plain = letters & lettered, plain & (not lettered)
    pointless = graded & np.isnan(earned)
    fault = "is not a known grade" if lettered else "is not a number"
    advice = f"Correct it, or give its points (or None, to leave it out) with {table.option('grades')}."
    table.refuse(labels, ~(letters | plain | pointless | blank | skipped), f"{fault}. {advice}")
    value = np.where(letters, earned, np.where(plain, value, np.nan))
    if scale:
        fault = f"is outside the scale {scale[0]:g} to {scale[1]:g}."
        advice = f"If it means 'not rated', use {table.option('unrated')}."
        table.refuse(labels, (value < scale[0]) | (value > scale[1]), f"{fault} {advice}")
    if letters.any():
        low, high = (end(to for to in points.values() if to is not None) for end in (min, max))
        table.notes.append(f"Grades became points from {low:g} to {high:g}.")
        scale = scale or (None if plain.any() or low == high else (low, high))

    reasons = {
        "blank ratings": blank,
        f"marks that carry no points ({', '.join(sorted(set(marks[pointless])))})": pointless,
        f"rows whose {unrated} means 'not rated'": skipped,
    }
    cautions = [f"Left out {counts[rows].sum():,} {why}." for why, rows in reasons.items() if rows.any()]
    levels = pd.Series(counts[plain]).groupby(value[plain]).sum()
    if (
        len(levels) > 2
        and levels.index[0] == 0
        and not scale
        and levels.iloc[0] > max(levels.sum() / 10, 3 * levels.iloc[1])
    ):
        cautions.append(
            f"{levels.iloc[0] / levels.sum():.0%} of the ratings are 0, and were kept. "
            f"If 0 means 'not rated', use {table.option('unrated', 0)}."
        )
    return value[codes], scale, cautions


def _ids(table: Table, rows: pd.DataFrame, places: list[int]) -> pd.Index:
    parts = [cells.ids(table, rows[at]) for at in places]
    return (
        parts[0]
        if len(parts) == 1
        else parts[0].astype(str).str.cat([p.astype(str) for p in parts[1:]], sep=" ")
    )


def _drop_total(table: Table) -> None:
    at, word = next((at, cell) for at, cell in table.cells.iloc[-1].items() if cell)
    if re.fullmatch(r"(?i)(grand )?(totals?|sum|average|mean):?", word) and sum(table.cells[at] == word) == 1:
        table.cells = table.cells.iloc[:-1]
        table.notes.append("Left out the last row, which is a total.")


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
    """Read one rating a row from delimited text, Parquet or xlsx, which may be compressed.

    Each option settles one thing that a file can leave open; `source.notes` say what was read and left out.

    user, item, rating, timestamp: a column's name, or its place from 1. A list of columns makes one id.
        `timestamp="none"` ignores times.
    scale: the lowest and highest rating; any other is an error.
    grades: points for each grade, or None for a mark to leave out.
    unrated: the value, such as 0, that means "not rated".
    header: the line that names the columns, or 0 if none does.
    decimal: "." or ",".
    dates: "day-first" or "month-first".
    sheet, member: which sheet of a workbook, which file of a zip.
    """
    path = Path(path).expanduser()
    table, scale = Table(path.name), _checked_scale(scale)
    _check_choice(table, "decimal", decimal, ".", ",")
    _check_choice(table, "dates", dates, "day-first", "month-first")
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
    table.take_header(header, _known(user, item, rating, timestamp), _is_value)
    timeless = timestamp in (False, "none")
    roles = _roles(
        table,
        {"user": user, "item": item, "rating": rating, **({} if timeless else {"timestamp": timestamp})},
    )
    _drop_total(table)
    value, scale, cautions = _values(table, table.cells[roles["rating"][0]], scale, grades, unrated, decimal)
    rated = ~np.isnan(value)
    if not rated.any():
        raise DataError(
            " ".join([f"{table.name} has no ratings in {table.label(roles['rating'][0])}.", *cautions])
        )
    rows = table.cells if rated.all() else table.cells[rated]
    frame = {role: _ids(table, rows, roles[role]) for role in ("user", "item")} | {"rating": value[rated]}
    for at in roles.get("timestamp", []):
        if table.separator:  # a cell lost from the middle of a line would shift the time into the rating
            table.refuse(rows[0], table.widths[rows.index] <= at, "starts a line that has too few cells.")
        if (timeless_rows := cells.is_blank(rows[at]).sum()) < len(rows):
            frame["timestamp"] = cells.times(table, rows[at], decimal, dates)
        if timeless_rows:
            table.notes.append(f"{timeless_rows:,} ratings have no time.")
    for caution in cautions:
        warnings.warn(f"{table.name}: {caution}", stacklevel=2)
    return Ratings.from_frame(pd.DataFrame(frame), scale, Source(table.name, notes=(*table.notes, *cautions)))


def _attribute(table: Table, column: pd.Series, decimal: str | None) -> pd.Series | None:
    """Numbers if all cells are (and are not codes, like 007), or else text. None if it describes nothing."""
    blank = cells.is_blank(column)
    if blank.all() or column[~blank].str.match(r"(?i)(https?://|www\.)").mean() > 0.5:
        return None
    value = cells.numbers(table, column, decimal)
    if np.isfinite(value[~blank]).all() and not column.str.match(r"0\d").any():
        return pd.Series(value, column.index)
    return _text(column.mask(column == "(no genres listed)", ""))


def _text(column: pd.Series) -> pd.Series:
    return pd.Series([cell or None for cell in column], column.index)


def _item_roles(table: Table, item: Column | None, title: Column | None) -> dict[str, int | None]:
    roles = {
        role: None if name is None else columns.named(table, role, name)
        for role, name in (("item", item), ("title", title))
    }
    if table.header:
        own_id = [at for at, name in enumerate(table.header) if columns.plain(name) == "id"]
        for role in ("title", "year", "genres"):
            roles[role] = roles[role] if roles.get(role) is not None else columns.usual(table, role, [])
        if item is None:
            taken = [at for at in [roles["title"]] if at is not None]
            found = [columns.usual(table, "item", taken), *own_id, roles["title"]]
            roles["item"] = next((at for at in found if at is not None), None)
        return roles
    rest = table.cells.iloc[:, 1:].items()
    worded = [(at, column) for at, column in rest if column.str.contains(r"[^\d.,\s]").mean() > 0.5]
    names = (at for at, column in worded if column.nunique() > len(column) / 2)
    roles["item"], roles["title"] = roles["item"] or 0, next(names, None) if title is None else roles["title"]
    tagged = (
        at for at, column in worded if at != roles["title"] and column.str.contains("|", regex=False).any()
    )
    return roles | {"genres": next(tagged, None)}


def read_items(
    path: str | Path,
    *,
    item: Column | None = None,
    title: Column | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    member: str | None = None,
) -> pd.DataFrame:
    """Read one item a row, for `Ratings.with_items`: `item`, `title`, `year`, `genres` and other columns.

    Links and empty columns are dropped. The options are those of `read_ratings`.
    """
    path = Path(path).expanduser()
    table = Table(path.name, flag="--items-")
    _check_choice(table, "decimal", decimal, ".", ",")
    data = table.unpack(path, member, likely="movie|item|books|artists|course|product")
    if path.name.startswith("movie_titles") and re.match(rb"\d+,(\d{4}|NULL),", data):
        return netflix.titles(table.decode(data, encoding))
    table.load(data, encoding, separator, sheet, least=2)
    table.take_header(header, _known(item, title), _is_value)
    roles = _item_roles(table, item, title)
    if roles["item"] is None:
        raise columns.not_found(table, "item")
    rows = table.cells.drop_duplicates()
    found = {"item": pd.Series(cells.ids(table, rows[roles["item"]]), rows.index)}
    table.refuse(
        rows[roles["item"]], found["item"].duplicated(), "is listed twice, with different attributes."
    )
    if roles["title"] is not None:
        found["title"] = _text(rows[roles["title"]])
    renamed = {at: role for role, at in roles.items()}
    for at, column in rows.items():
        if renamed.get(at) not in found and (attribute := _attribute(table, column, decimal)) is not None:
            name = renamed.get(at) or (table.header and table.header[at]) or f"column {at + 1}"
            found[f"{name} {at + 1}" if name in found else name] = attribute
    if "year" in found:  # catalogues write an unknown year as 0, or in words
        found["year"] = pd.to_numeric(found["year"], errors="coerce").where(lambda year: year != 0)
    elif "title" in found and (year := year_in(found["title"])).notna().mean() > 0.2:
        found["year"] = year
    return pd.DataFrame(found).reset_index(drop=True)


def year_in(titles: pd.Series) -> pd.Series:
    """The year of titles like "Up (2009)"."""
    return (
        titles.astype("string")
        .str.extract(r".*\(([12][0-9]{3})\)", expand=False)
        .astype("Float64")
        .astype(float)
    )
