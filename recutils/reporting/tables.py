"""Tables as people read them."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recutils.evaluation.intervals import Estimate, interval_text
from recutils.reporting.html import render


class Cell(NamedTuple):
    """A value as text, and its interval if it has one."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()


def interval_cell(value: float, low: float, high: float) -> Cell:
    """A number with its interval, whose ends may be NaN."""
    return Cell(*interval_text(value, low, high).split(" ", 1))


def cell(value: Any) -> Cell:
    """Any value in words or digits, never as Python would print it."""
    if isinstance(value, Estimate):
        return interval_cell(value.value, value.low, value.high)
    if isinstance(value, Cell):
        return value
    if isinstance(value, bool | np.bool_):
        return Cell("yes" if value else "no")
    if isinstance(value, Integral):
        return Cell(f"{value:,}")
    if isinstance(value, Real):
        return interval_cell(float(value), np.nan, np.nan)
    if isinstance(value, tuple | list):
        return Cell(", ".join(str(cell(part)) for part in value))
    return Cell("–" if value is None or value is pd.NA else str(value))


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one row of headings, and with its row labels as its first columns."""
    names = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in table.columns]
    flat = table.set_axis(names, axis=1)
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        return flat
    return flat.rename_axis([name or "name" for name in table.index.names]).reset_index()


def _with_intervals_joined(table: pd.DataFrame) -> pd.DataFrame:
    """A saved table has three columns for each estimate. Make them one again."""
    for name in list(table):
        ends = [f"{name} low", f"{name} high"]
        if set(ends) <= set(table):
            cells = [interval_cell(*values) for values in table[[name, *ends]].to_numpy(float)]
            table = table.drop(columns=ends).assign(**{name: pd.Series(cells, table.index, object)})
    return table


def table_output(table: pd.DataFrame, caption: str) -> dict[str, str]:
    """A table with its caption, as a notebook's output in plain text and in HTML."""
    flat = flattened(table).astype(object)
    n_labels = flat.shape[1] - table.shape[1]
    flat = _with_intervals_joined(flat)
    rows = [[cell(value) for value in row] for row in flat.itertuples(index=False)]
    is_number = [
        position >= n_labels and any(isinstance(value, Estimate | Cell | Real) for value in column)
        for position, (_, column) in enumerate(flat.items())
    ]
    text = pd.DataFrame([map(str, row) for row in rows], columns=flat.columns).to_string(index=False)
    html = render(
        "table.html",
        caption=caption,
        headings=flat.columns,
        rows=rows,
        n_labels=n_labels,
        is_number=is_number,
    )
    return {"text/plain": f"{caption}\n{text}", "text/html": str(html)}
