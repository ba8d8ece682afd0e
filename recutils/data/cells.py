"""What a column of text means: ids, numbers or times. A cell that could mean two things is an error."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from recutils.data.tables import Table, counted

BLANKS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", "\\n"]
_GROUPING = {".": ",' \xa0\u202f", ",": ".' \xa0\u202f"}  # what may separate thousands, by decimal mark


def mask(flags: pd.Series) -> np.ndarray:
    """Flags as a NumPy mask, in which a missing flag is false."""
    return flags.to_numpy(bool, na_value=False)


def is_blank(cells: pd.Series) -> np.ndarray:
    """A mask of the cells that are empty or stand for a missing value, such as NA."""
    return mask(cells.str.lower().isin(BLANKS))


def tidy(cells: pd.Series) -> pd.Series:
    """Normalise Unicode and no-break spaces, so that text that looks the same is equal."""
    return cells.str.normalize("NFC").str.replace("\xa0", " ")


def distinct(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """A code for each cell, and the first cell of each spelling, so that each is interpreted once."""
    codes = pd.factorize(cells)[0]
    return codes, cells.iloc[np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))]


def ids(table: Table, cells: pd.Series) -> pd.Index:
    """Read a column as ids: integers if every id is spelt as one (7 or 7.0, but not 007), or else text."""
    codes, names = distinct(cells)
    table.refuse(names, names == "", "is empty, but every row needs an id here.")
    table.refuse(
        names,
        names.str.fullmatch(r"\d(\.\d+)?E\+\d\d"),
        "is an id that a spreadsheet has rounded. Export it as text.",
    )
    if names.str.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0)?").all():
        return pd.Index(names.str.removesuffix(".0").astype("int64[pyarrow]").to_numpy(np.int64)[codes])
    names = tidy(names)
    loose = names.drop_duplicates().str.normalize("NFKC").str.lower().str.rstrip(".")
    if alike := loose.duplicated().sum():
        where = table.label(cells.name)
        table.warn(
            f"Kept {counted(alike, 'id')} in {where} apart from others that differ only as x and X do."
        )
    return pd.Index(names.tolist())[codes]


def _spelt_with(cells: pd.Series, decimal: str) -> np.ndarray:
    group, mark = f"[{_GROUPING[decimal]}]", re.escape(decimal)
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)"
    valid = cells.str.fullmatch(f"[+-]?({whole}({mark}[0-9]*)?|{mark}[0-9]+)([eE][+-]?[0-9]{{1,3}})?")
    plain = cells.where(valid).str.replace(group, "", regex=True).str.replace(",", ".")
    return plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def numbers(table: Table, cells: pd.Series, decimal: str | None) -> np.ndarray:
    """Read a column as numbers, with NaN where a cell is not one.

    A column has one decimal mark: `decimal`, or else the one that fits more cells.
    """
    if cells.str.fullmatch("[0-9]+").all():
        return cells.astype("float64[pyarrow]").to_numpy(np.float64)
    cells = cells.str.replace("−", "-")
    if decimal or not (table.separator == ";" or cells.str.contains(r",|\..*\.").any()):
        return _spelt_with(cells, decimal or ".")
    point, comma = _spelt_with(cells, "."), _spelt_with(cells, ",")
    if np.isnan(point).sum() == np.isnan(comma).sum():
        fault = f"could be a fraction or thousands. Give the decimal mark with {table.option('decimal')}."
        table.refuse(cells, np.abs(point - comma) > 0, fault)
    return comma if np.isnan(comma).sum() < np.isnan(point).sum() else point


def _day_first(table: Table, cells: pd.Series, dates: str | None) -> bool:
    parts = cells.str.extract(r"\b(\d\d?)([./-])(\d\d?)[./-]\d\d")
    first, second = (parts[group].astype("Float64").to_numpy(float, na_value=np.nan) for group in (0, 2))
    if dates is None and not ((first > 12).any() or (second > 12).any() or (parts[1] == ".").any()):
        fault = f"has two readings. Choose {table.option('dates', 'day-first')} or 'month-first'."
        table.refuse(cells, np.abs(first - second) > 0, fault)
    day_first = dates == "day-first" if dates else not (second > 12).any()
    order = "day" if day_first else "month"
    table.refuse(
        cells, (second if day_first else first) > 12, f"does not fit dates that start with the {order}."
    )
    return day_first


def times(table: Table, cells: pd.Series, decimal: str | None, dates: str | None) -> np.ndarray:
    """Read a column as times. Numbers stay as they are, and dates become UTC datetimes."""
    codes, cells = distinct(cells)
    blank = is_blank(cells)
    value = numbers(table, cells, decimal)
    fault = f"is not a number or a whole date. To ignore times, use {table.option('timestamp', 'none')}."
    if np.isfinite(value).sum() * 2 > np.sum(~blank):
        table.refuse(cells, np.isnan(value) & ~blank, fault)
        return (value.astype(np.int64) if (value % 1 == 0).all() and value.max() < 2**63 else value)[codes]

    def parse(rows: np.ndarray, spelling: str, **options: bool) -> None:
        found = pd.to_datetime(cells[rows], format=spelling, errors="coerce", utc=True, **options)
        time[rows] = found.dt.tz_localize(None).to_numpy()

    time = np.full(len(cells), np.datetime64("NaT", "us"))
    parse(mask(cells.str.match(r"\d{4}[./-]\d")), "ISO8601")
    # The lenient parser would fill in a missing year, and guess at 24-01-02.
    dated = mask(cells.str.contains(r"\d{4}|\d[./]\d\d?[./]\d\d|\d[ -][A-Za-z]{3,}[ -]\d\d"))
    if (rest := np.isnat(time) & dated).any():
        day_first = _day_first(table, cells[rest], dates)
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on formats that it had to infer
            year_first = mask(cells.str.match(r"\d{4}"))
            parse(rest & year_first, "mixed")
            if spelling := guess_datetime_format(cells[rest].iloc[0], day_first):  # much faster than "mixed"
                parse(rest & ~year_first, spelling)
            parse(rest & np.isnat(time), "mixed", dayfirst=day_first)
    table.refuse(cells, np.isnat(time) & ~blank, fault)
    return time[codes]
