"""Differences between named estimates, as claims state them. A name that is absent is not measured."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recutils.evaluation.intervals import Estimate, not_measured


def by_name(scores: pd.Series | Mapping[Any, Estimate]) -> Mapping[Any, Estimate]:
    """Estimates to pick from by name. Whatever is computed from an absent one is not measured."""
    return defaultdict(not_measured, scores.items())


def weakest(margins: Iterable[Estimate]) -> Estimate:
    """The margin that decides whether all are positive: one that surely is not, else the least sure.

    It is not measured unless all of them are. To test against a bar other than 0, subtract the bar first.
    """
    margins = list(margins)
    if not margins or any(np.isnan(margin.value) for margin in margins):
        return not_measured()
    if refuted := [margin for margin in margins if margin.high < 0 or margin.low == margin.high == 0]:
        return min(refuted, key=float)
    # A margin with no interval is the least sure of all.
    return min(margins, key=lambda margin: (np.nan_to_num(margin.low, nan=-np.inf), margin.value))


def lead(scores: pd.Series | Mapping[Any, Estimate], name: Any, rivals: Iterable[Any]) -> Estimate:
    """How far the named score is above all its rivals, by its weakest margin. Negate errors first."""
    named = by_name(scores)
    return weakest(named[name] - named[rival] for rival in rivals if rival != name)
