"""Columns of a frame as checked arrays."""

from typing import Any

import numpy as np
import pandas as pd

from recutils.errors import DataError


def is_table(data: Any) -> bool:
    """Whether this is a table of pandas, pyarrow, polars or the like."""
    return isinstance(data, pd.DataFrame) or hasattr(data, "__arrow_c_stream__")


def as_frame(table: Any) -> pd.DataFrame:
    """A table of pandas, pyarrow, polars or the like, as a pandas frame."""
    if isinstance(table, pd.DataFrame):
        return table
    if not is_table(table):
        raise DataError(f"Give ratings, or a table with a row for each, not a {type(table).__name__}.")
    import pyarrow

    return pyarrow.table(table).to_pandas()


def checked_numbers(cells: pd.Series, scale: tuple[float, float] | None) -> np.ndarray:
    """A column of ratings or counts in float64, with NaN where it is blank."""
    value = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, copy=True, na_value=np.nan)
    faults = {"is not a finite number": cells.notna().to_numpy() & ~np.isfinite(value)}
    if scale:
        low, high = scale
        faults[f"is outside the scale {low:g} to {high:g}"] = (value < low) | (value > high)
    for fault, rows in faults.items():
        if rows.any():
            row = int(rows.argmax())
            raise DataError(f"The {cells.name} '{cells.iloc[row]}' in row {cells.index[row]} {fault}.")
    return value


def checked_times(cells: pd.Series) -> np.ndarray:
    """A column of times, as numbers or as datetimes in UTC."""
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_dtype(cells):
        return cells.to_numpy(copy=True)
    try:
        return pd.to_datetime(cells, format="ISO8601", utc=True).dt.tz_localize(None).to_numpy()
    except ValueError as error:
        raise DataError("Timestamps must be numbers, datetimes or ISO dates such as 2024-02-01.") from error


def refuse_possible_ratings(frame: pd.DataFrame) -> None:
    """For a frame with no rating column: refuse to pass over a numeric column that might hold ratings."""
    spare = frame.drop(columns=["user", "item", "timestamp"], errors="ignore").select_dtypes("number")
    if spare.shape[1]:
        raise DataError(
            f"The frame has no column 'rating'. If {spare.columns[0]!r} holds ratings, call it 'rating', "
            "or to 'count' if it holds quantities. For plain events, keep only user, item and timestamp."
        )
