"""What every notebook does alike: load data, run a step on each data set, and show and save results."""

import ast
import itertools
import re
import warnings
from collections.abc import Callable, Mapping
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib import rc_context
from matplotlib.figure import Figure

from recutils import bundle
from recutils.data.datasets import DATASETS, load_dataset, source_label
from recutils.data.downloads import MissingData
from recutils.data.items import read_items
from recutils.data.ratings import Ratings, Source
from recutils.data.reading import read_ratings
from recutils.errors import DataError, NotApplicable
from recutils.reporting.claims import for_reading, judge
from recutils.reporting.plots import STYLE
from recutils.reporting.sheets import read_sheet, write_sheet

PerData = Mapping[str, Any]  # one value for each data set on which a step could run
_AS_TYPED = "tex2jax_ignore mathjax_ignore"


def open_data(entry: str, items: str = "", reading: Mapping[str, Any] | None = None) -> Ratings:
    """A named data set or a file. `reading` holds the reader's options; `reading["items"]`, the items'."""
    options = dict(reading or {})
    of_items = options.pop("items", {})
    if entry not in DATASETS and not Path(entry).expanduser().exists():
        raise DataError(f"There is no file or data set {entry!r}. The data sets are {', '.join(DATASETS)}.")
    if entry in DATASETS and options:
        raise DataError(f"{entry} is a named data set, and takes no reading option such as {min(options)}.")
    ratings = load_dataset(entry) if entry in DATASETS else read_ratings(entry, **options)
    return ratings.with_items(read_items(items, **of_items)) if items else ratings


def say(text: str, kind: str = "result") -> None:
    """Show a sentence as plain text, whatever it holds."""
    display({"text/plain": text, "text/html": f'<p class="{kind} {_AS_TYPED}">{escape(text)}</p>'}, raw=True)


def show(table: pd.DataFrame) -> None:
    """Show a table in full, with its cells as plain text."""
    options = {"index": any(table.index.names), "na_rep": "–", "float_format": "{:z.3f}".format}
    with pd.option_context("display.max_colwidth", None):
        html = table.to_html(border=0, justify="left", classes=_AS_TYPED, **options)
        display({"text/plain": table.to_string(**options), "text/html": html}, raw=True)


class Notebook:
    """One study's run. Results go to `out`/tables and `out`/figures, under the study's number."""

    def __init__(self, number: int, out: str) -> None:
        _refuse_unknown_parameters()
        self.number, self.out = number, Path(out)
        self.sources: dict[str, Source] = {}
        self._data: list[dict[str, Any]] = []
        self._measured: dict[str, dict[str, Any]] = {}
        self._said: set[str] = set()
        # A skip is part of the result, so it belongs on the page, and without the path of the code.
        warnings.showwarning = lambda message, *_, **__: self._note(str(message))

    def _note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say(text, "note")

    def _path(self, folder: str, name: str) -> Path:
        return self.out / folder / f"{self.number:02}_{name}"

    def load(self, data: str | list[str], items: str, reading: Mapping[str, Any]) -> dict[str, Ratings]:
        """The data sets by label. One that users must bring themselves may be missing."""
        datasets: dict[str, Ratings] = {}
        for entry in [data] if isinstance(data, str) else data:
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # the notes say the same
                    datasets |= self.include(open_data(entry, items, reading))
            except MissingData:
                if not DATASETS[entry].optional:
                    raise
                self._record_data(entry, notes="Not run: it needs your own copy under RECUTILS_DATA.")
                say(f"{entry}: not run, since it needs your own copy under RECUTILS_DATA.", "note")
        return datasets

    def include(self, ratings: Ratings) -> dict[str, Ratings]:
        """Describe and record a data set, under a label that says if it is not the published one."""
        source = ratings.source
        label = source_label(source)
        if self.sources.get(label, source) is not source:
            label += f" ({len(self.sources) + 1})"
        self.sources[label] = source
        users, items = ratings.shape
        notes = " ".join(source.notes)
        self._record_data(
            label, ratings=len(ratings), users=users, items=items, sha256=ratings.fingerprint(), notes=notes
        )
        display(ratings)
        return {label: ratings}

    def _record_data(self, label: str, **facts: Any) -> None:
        self._data.append(
            dict.fromkeys(["data", "ratings", "users", "items", "sha256", "notes"], "")
            | facts
            | {"data": label}
        )
        write_sheet(pd.DataFrame(self._data), self._path("tables", "data.csv"))

    def each(self, step: Callable, *inputs: PerData) -> dict[str, Any]:
        """`step(*inputs)` for each data set that has them all. Where it cannot apply, say why and go on."""
        results = {}
        for label in inputs[0]:
            if all(label in values for values in inputs):
                try:
                    results[label] = step(*(values[label] for values in inputs))
                except NotApplicable as reason:
                    self._note(f"Skipped on {label}: {reason}")
        return results

    def table(self, name: str, rows: str, make: Callable[..., pd.DataFrame], *inputs: PerData) -> None:
        """Show and save one table over all data sets. `rows` says what its rows are, if it has no names."""
        if parts := self.each(make, *inputs):
            named = {
                label: part if any(part.index.names) else part.rename_axis(rows)
                for label, part in parts.items()
            }
            table = pd.concat(named, names=["data"])
            write_sheet(table, self._path("tables", f"{name}.csv"))
            show(table)

    def figure(self, name: str, draw: Callable[..., Figure], *inputs: PerData) -> None:
        """Show and save a figure for each data set."""
        with rc_context(STYLE):
            for label, figure in self.each(draw, *inputs).items():
                figure.suptitle(label, x=0.01, ha="left")
                figure.savefig(png := BytesIO(), metadata={"Software": None})
                slug = re.sub(r"\W+", "-", label).strip("-").lower()
                path = self._path("figures", f"{name}_{slug}.png")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(png.getvalue())
                size = {"image/png": {"width": int(figure.get_figwidth() * 96)}}
                display(
                    {"text/plain": f"Figure: {name}, {label}", "image/png": png.getvalue()},
                    raw=True,
                    metadata=size,
                )

    def say(self, write: Callable[..., str], *inputs: PerData) -> None:
        """A computed sentence for each data set."""
        for label, sentence in self.each(write, *inputs).items():
            say(f"On {label}, {sentence}")

    def measure(self, claims: Callable[..., Mapping[str, Any]], *inputs: PerData) -> None:
        """Record our value for some published claims, by their keys in data/published/claims.csv."""
        for label, values in self.each(claims, *inputs).items():
            self._measured.setdefault(label, {}).update(values)

    def verdicts(self) -> None:
        """Judge every claim of the study by what was measured, and show and save the verdicts."""
        claims = judge(self.number, self._measured, self.sources)
        write_sheet(claims, self._path("tables", "claims.csv"))
        ran = claims["verdict"] != "not run"
        if ran.any():
            show(for_reading(claims[ran]))
        if not ran.all():
            say(f"Claims not run on this data: {(~ran).sum()}. The summary lists them.", "note")

    def recorded(self, name: str = "claims") -> None:
        """The table that this notebook wrote when it was run on the papers' data."""
        path = bundle.DATA / "results" / "paper" / f"{self.number:02}_{name}.csv"
        say(
            f"Recorded with --profile paper, not computed in this run: data/results/paper/{path.name}", "note"
        )
        if path.exists():
            show(for_reading(read_sheet(path)) if name == "claims" else read_sheet(path))


def _refuse_unknown_parameters() -> None:
    """papermill only warns of a misspelt parameter. It runs them in a cell right after the declared ones."""
    cells = getattr(get_ipython(), "user_ns", {}).get("In", [])
    for declared, injected in itertools.pairwise(cells):
        if injected.startswith("# Parameters\n"):
            known, given = (
                {
                    ast.unparse(line.targets[0])
                    for line in ast.parse(cell).body
                    if isinstance(line, ast.Assign)
                }
                for cell in (declared, injected)
            )
            if given - known:
                raise ValueError(
                    f"There is no parameter {min(given - known)!r}, only {', '.join(sorted(known))}."
                )
