"""Widgets to rate a few films and compare what different approaches recommend, and why."""

from collections.abc import Mapping
from html import escape
from typing import Any

import ipywidgets as ui
import numpy as np

from recutils.data.attributes import item_attributes
from recutils.data.ratings import Ratings
from recutils.errors import NotApplicable
from recutils.models.base import Model
from recutils.models.fitted import Fitted

_WRAPPED = {"flex_flow": "row wrap", "grid_gap": "4px 16px"}


class Explorer(ui.VBox):
    """The items need the attributes title, genres and year. `rated` holds the person's ratings."""

    def __init__(self, ratings: Ratings, models: Mapping[str, Model], n: int = 5) -> None:
        films = item_attributes(ratings)
        self.fitted = {name: model.fit(ratings) for name, model in models.items()}
        self.n = n
        self.rated: dict[Any, float] = {}
        year = films["year"].map(" ({:.0f})".format, na_action="ignore").fillna("")
        titles = ratings.titles.where(
            ratings.titles.str.endswith(tuple(set(year) - {""})), ratings.titles + year
        )
        self.titles = titles.iloc[np.argsort(-ratings.item_counts, kind="stable")]  # the best known first

        low, high = ratings.scale
        first, last = int(films["year"].min()), int(films["year"].max())
        genres = sorted(films["genres"].dropna().str.split("|").explode().unique())
        self.search = ui.Text(description="Title", placeholder="Search by title")
        self.matches = ui.Select(rows=6, layout={"width": "auto", "max_width": "46em"})
        step = 0.5 if (ratings.value % 1).any() else 1
        self.stars = ui.FloatSlider(high, min=low, max=high, step=step, description="Rating")
        self.stars.readout_format = ".1f"
        self.rate = ui.Button(description="Rate", button_style="primary")
        self.mine = ui.HBox(layout=_WRAPPED)
        self.genre = ui.Dropdown(options=["any", *genres], description="Genre")
        self.years = ui.IntRangeSlider(
            value=(first, last), min=first, max=last, description="Years", continuous_update=False
        )
        self.years.layout.width = "32em"
        self.lists = {name: ui.HTML(layout={"flex": "1 1 15em"}) for name in models}

        self.search.observe(self._find, "value")
        self.rate.on_click(lambda _: self._set(self.matches.value, self.stars.value))
        self.genre.observe(self._recommend, "value")
        self.years.observe(self._recommend, "value")
        self._find()
        self._recommend()
        controls = ui.HBox([self.search, self.stars, self.rate], layout=_WRAPPED)
        constraints = ui.HBox([self.genre, self.years], layout=_WRAPPED)
        lists = ui.HBox(list(self.lists.values()), layout=_WRAPPED)
        super().__init__([controls, self.matches, self.mine, constraints, lists], layout={"grid_gap": "8px"})

    def _find(self, _: Any = None) -> None:
        found = self.titles
        for word in self.search.value.split():  # in any order, since titles read "Matrix, The"
            found = found[found.str.contains(word, case=False, regex=False)]
        self.matches.options = [(title, item) for item, title in found.head(50).items()]
        self.matches.index = 0 if len(found) else None
        self.rate.disabled = found.empty

    def _set(self, item: Any, rating: float | None) -> None:
        if rating is None:
            self.rated.pop(item, None)
        else:
            self.rated[item] = rating
        self.mine.children = [self._chip(item) for item in self.rated]
        self._recommend()

    def _chip(self, item: Any) -> ui.Button:
        label = f"{self.titles.loc[item]}: {self.rated[item]:g}"
        chip = ui.Button(description=label, icon="times", tooltip="Remove", layout={"width": "auto"})
        chip.on_click(lambda _: self._set(item, None))
        return chip

    def _recommend(self, _: Any = None) -> None:
        where: dict[str, Any] = {}
        if self.genre.value != "any":
            where["genres"] = self.genre.value
        if self.years.value != (self.years.min, self.years.max):
            where["year"] = self.years.value
        for name, fitted in self.fitted.items():
            try:
                body = self._list(fitted, where) if self.rated else "Rate a film to begin."
            except NotApplicable as error:
                body = escape(str(error))
            self.lists[name].value = f'<h3>{escape(name)}</h3><div style="line-height: 1.4">{body}</div>'

    def _list(self, fitted: Fitted, where: dict[str, Any]) -> str:
        entries = []
        for item in fitted.recommend_new(self.rated, self.n, where=where)["item"]:
            reasons = fitted.explain(self.rated, item)
            # Only what speaks for an item is a reason to recommend it.
            lines = list(reasons["reason"][reasons["weight"] > 0][:2]) or [
                "nothing in your ratings favours it"
            ]
            why = "".join(f'<div style="opacity: .7">{escape(line)}</div>' for line in lines)
            entries.append(
                f'<li style="margin-bottom: .6em"><b>{escape(self.titles.loc[item])}</b>{why}</li>'
            )
        return f'<ol style="padding-left: 1.5em">{"".join(entries)}</ol>'
