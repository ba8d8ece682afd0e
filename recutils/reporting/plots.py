"""Figures in one style. Series differ in marker and dash as well as in (Okabe and Ito's) colour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
MARKERS = "osD^vPX*<>hp"
STYLE: Any = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.titlesize": 10,
    "figure.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "savefig.dpi": 160,
    "savefig.format": "png",
    "text.parse_math": False,  # a title may hold dollar signs
}


def _look(series: int) -> dict[str, Any]:
    dash = "-" if series < len(COLOURS) else "--"
    return {
        "color": COLOURS[series % len(COLOURS)],
        "marker": MARKERS[series % len(MARKERS)],
        "linestyle": dash,
    }


def _ends(cells: Any) -> np.ndarray:
    """Values, lows and highs, of estimates or of plain numbers."""
    return np.array(
        [[getattr(cell, part, cell) for cell in cells] for part in ("value", "low", "high")], float
    )


def _bars(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    value, low, high = _ends(cells)
    return value, np.array([value - low, high - value]).clip(0)


def _panels(titles: Any, height: float = 3.6, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9 if len(titles) > 1 else 7, height))
    panels = list(figure.subplots(1, len(titles), squeeze=False, **sharing)[0])
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title)
    return figure, panels


def _legend(figure: Figure) -> Figure:
    entries = {
        label: handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside right center")
    return figure


def curves(tables: Mapping[str, pd.DataFrame], x: str, y: str) -> Figure:
    """A panel for each table and a line for each of its rows, over its numeric columns, with 95% bands."""
    figure, panels = _panels(tables, sharey=True)
    names = list(dict.fromkeys(name for table in tables.values() for name in table.index))
    for panel, table in zip(panels, tables.values(), strict=True):
        steps = table.columns.to_numpy(float)
        for name, row in table.iterrows():
            (value, low, high), look = _ends(row), _look(names.index(name))
            if not np.isnan(value).all():
                panel.plot(steps, value, label=str(name), markevery=max(1, len(steps) // 6), **look)
                panel.fill_between(steps, low, high, color=look["color"], alpha=0.1, linewidth=0)
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        panel.set_xlabel(x)
    panels[0].set_ylabel(y)
    return _legend(figure)


def dots(table: pd.DataFrame, x: str = "", same_scale: bool = False) -> Figure:
    """A panel for each column and a dot for each row, with its 95% interval."""
    figure, panels = _panels(table.columns, 1.3 + 0.25 * len(table), sharey=True, sharex=same_scale)
    for panel, (_, column) in zip(panels, table.items(), strict=True):
        value, bars = _bars(column)
        panel.errorbar(value, range(len(table)), xerr=bars, fmt="o", color=COLOURS[0], capsize=2)
        panel.xaxis.set_major_locator(MaxNLocator(12 // len(panels) if len(panels) > 2 else 6))
    panels[0].set_yticks(range(len(table)), map(str, table.index))
    panels[0].set_ylim(len(table) - 0.5, -0.5)
    figure.supxlabel(f"{x}{', with ' if x else ''}95% intervals", size=9)
    return figure


def points(across: pd.Series, up: pd.Series, x: str, y: str, joined: bool = False) -> Figure:
    """One measure against another, with intervals both ways. `joined` points are the steps of one path."""
    figure, (panel,) = _panels([""])
    (xs, x_bars), (ys, y_bars) = _bars(across), _bars(up)
    if joined:
        panel.plot(xs, ys, color="#999999")
    for at in np.flatnonzero(np.isfinite(xs + ys)):
        look: Any = _look(int(at)) | {"linestyle": "", "markersize": 6, "elinewidth": 0.8}
        panel.errorbar(xs[at], ys[at], y_bars[:, [at]], x_bars[:, [at]], label=str(across.index[at]), **look)
    level = np.flatnonzero(np.isnan(xs) & np.isfinite(ys))  # measured on one axis only
    for turn, at in enumerate(level[np.argsort(ys[level])]):
        panel.axhline(ys[at], color="#777777", linestyle=":", linewidth=1)
        place = 0.3 + 0.22 * (turn % 3), ys[at]  # staggered, since lines can lie close
        panel.annotate(str(across.index[at]), place, xycoords=("axes fraction", "data"), va="bottom", size=8)
    panel.set(xlabel=x, ylabel=y)
    return _legend(figure)


def matrices(images: Mapping[str, np.ndarray], x: str, y: str, colour: str) -> Figure:
    """Matrices on one colour scale. Missing cells stay white."""
    figure, panels = _panels(images, 4.2)
    cells = np.array(list(images.values()))
    low, high = np.nanquantile(cells, [0.01, 0.99]) if np.isfinite(cells).any() else (0, 1)
    for panel, image in zip(panels, images.values(), strict=True):
        drawn = panel.imshow(
            image, cmap="cividis", vmin=low, vmax=high, aspect="auto", interpolation="nearest"
        )
        panel.set(xlabel=x, ylabel=y, xticks=[], yticks=[])
    figure.colorbar(drawn, ax=panels, label=colour)
    return figure


def shares(counts: pd.DataFrame, x: str) -> Figure:
    """A stacked bar for each row, with the counts written on it."""
    figure, (panel,) = _panels([""], 1.2 + 0.4 * len(counts))
    colours = [COLOURS[0], COLOURS[3], COLOURS[1], "#F0E442", "#bbbbbb", "#e8e8e8"]
    starts = counts.cumsum(axis=1) - counts
    for (name, column), colour in zip(counts.items(), colours, strict=True):
        bars = panel.barh(
            counts.index, column, left=starts[name], color=colour, label=name, edgecolor="white"
        )
        ink = "white" if colour in (COLOURS[0], COLOURS[3]) else "black"
        panel.bar_label(bars, [count or "" for count in column], label_type="center", color=ink)
    panel.invert_yaxis()
    panel.set_xlabel(x)
    panel.grid(False)
    return _legend(figure)
