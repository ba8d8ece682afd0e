"""Published claims, each with a test that was fixed before the run, and their verdicts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recutils import bundle
from recutils.data.ratings import Source
from recutils.evaluation.intervals import Estimate, interval_text

VERDICTS = ["reproduced", "not reproduced", "cannot be told apart", "undecided", "not comparable", "not run"]


def published_claims(study: int) -> pd.DataFrame:
    """One study's rows of `data/published/claims.csv`."""
    claims = pd.read_csv(bundle.DATA / "published" / "claims.csv", dtype=str, keep_default_na=False)
    return claims[claims["study"] == str(study)]


def verdict(test: str, published: str, margin: float, ours: Estimate | str) -> str:
    """Judge our result by one of the tests that `data/published/README.md` defines."""
    if isinstance(ours, str):
        return "reproduced" if ours == published else "not reproduced"
    low, high = ours.low, ours.high
    if test == "value":
        low, high = np.nan_to_num([low, high], nan=ours.value)
        if abs(ours.value - float(published)) <= margin:
            return "reproduced"
        return "undecided" if low - margin <= float(published) <= high + margin else "not reproduced"
    holds, fails = {
        "above": (low > margin, high < margin),
        "below": (high < margin, low > margin),
        "alike": (-margin < low and high < margin, low > margin or high < -margin),
    }[test]
    unsure = "cannot be told apart" if test == "above" and margin == 0 else "undecided"
    return "reproduced" if holds else "not reproduced" if fails else unsure


def _wanted(claim: Any) -> str:
    tests = {"above": "over {}", "below": "under {}", "alike": "within ±{}"}
    return claim.published or tests[claim.test].format(claim.margin)


def _row(claim: Any, label: str = "", source: Source | None = None, ours: Any = None) -> dict[str, Any]:
    row = {"study": int(claim.study), "claim": claim.claim, "published": _wanted(claim), "data": label}
    row |= {"ours": np.nan, "low": np.nan, "high": np.nan, "verdict": "not run", "note": claim.note}
    if source is None or ours is None or (isinstance(ours, Estimate) and np.isnan(ours.value)):
        return row
    own_data = source.published and source.name == claim.data
    comparable = claim.scope == "any" or (claim.scope == "own" and own_data)
    row["verdict"] = verdict(claim.test, claim.published, float(claim.margin or 0), ours)
    if not comparable:
        row["verdict"] = "not comparable"
    elif not own_data:
        row["data"] += " (stand-in)"
    measured = (
        {"ours": ours} if isinstance(ours, str) else {"ours": ours.value, "low": ours.low, "high": ours.high}
    )
    return row | measured


def judge(
    study: int, measured: Mapping[str, Mapping[str, Any]], sources: Mapping[str, Source]
) -> pd.DataFrame:
    """A row for each claim and data set, from `measured[data][claim's key]`.

    Where claims about several data sets share a key, each takes its own set, and the first any others.
    """
    claims = published_claims(study)
    if unknown := {key for values in measured.values() for key in values} - set(claims["key"]):
        raise ValueError(f"Study {study} has no claim {min(unknown)!r}.")
    rows = []
    for claim in claims.itertuples():
        siblings = claims.loc[claims["key"] == claim.key, "data"].tolist()
        found = [
            _row(claim, label, sources[label], values[claim.key])
            for label, values in measured.items()
            if claim.key in values
            and claim.data == (sources[label].name if sources[label].name in siblings else siblings[0])
        ]
        rows += found or [_row(claim)]
    return pd.DataFrame(rows)


def for_reading(claims: pd.DataFrame) -> pd.DataFrame:
    """The table with each value beside its interval, and each note beside the published value."""

    def ours(row: Any) -> str:
        number = pd.to_numeric(row.ours, errors="coerce")
        return (
            row.ours
            if isinstance(row.ours, str) and np.isnan(number)
            else interval_text(number, row.low, row.high)
        )

    notes = claims["note"].fillna("").map(lambda note: f" ({note})" if note else "")
    shown = claims.assign(ours=[ours(row) for row in claims.itertuples()], data=claims["data"].fillna(""))
    shown["published"] = claims["published"].astype(str) + notes
    columns = {"published": "published, or the test", "ours": "ours [95% interval]"}
    return shown[["claim", "published", "ours", "data", "verdict"]].rename(columns=columns)
