"""Published claims, each with its test, and their verdicts. `data/published/README.md` gives the rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recutils import bundle
from recutils.data.datasets import source_label
from recutils.data.ratings import Source
from recutils.evaluation.intervals import Estimate

REPRODUCED, NOT_REPRODUCED = "reproduced", "not reproduced"
TOO_CLOSE, UNDECIDED = "cannot be told apart", "undecided"
NOT_COMPARABLE, NOT_RUN = "not comparable", "not run"
JUDGED = (REPRODUCED, NOT_REPRODUCED, TOO_CLOSE, UNDECIDED)

_COLUMNS = ["study", "key", "judged on", "claim", "published", "ours", "low", "high", "verdict", "reason"]


def published_claims(study: int) -> pd.DataFrame:
    """One study's rows of `data/published/claims.csv`."""
    claims = pd.read_csv(bundle.DATA / "published" / "claims.csv", dtype=str, keep_default_na=False)
    return claims[claims["study"] == str(study)]


def verdict(test: str, published: str, margin: float, ours: Estimate | str) -> str:
    """Judge our result by one of the tests."""
    if isinstance(ours, str):
        return REPRODUCED if ours == published else NOT_REPRODUCED
    low, high = ours.low, ours.high
    if test == "value":
        low, high = np.nan_to_num([low, high], nan=ours.value)
        holds = abs(ours.value - float(published)) <= margin
        fails = not low - margin <= float(published) <= high + margin
    elif test == "within":
        holds = low - margin <= float(published) <= high + margin
        fails = float(published) < low - margin or float(published) > high + margin
    elif test == "above":
        holds, fails = low > margin, high < margin or low == high == margin  # an exact tie is no lead
    elif test == "below":
        holds, fails = high < margin, low > margin
    elif test == "alike":
        holds, fails = -margin < low and high < margin, low > margin or high < -margin
    else:
        raise ValueError(f"A number cannot be judged by the test {test!r}.")
    if holds:
        return REPRODUCED
    if fails:
        return NOT_REPRODUCED
    return TOO_CLOSE if test == "above" and margin == 0 and not np.isnan(low) else UNDECIDED


def expectation(claim: Any) -> str:
    """What a claim expects, in a few words."""
    words = {"above": "over {margin}", "below": "under {margin}", "alike": "within ±{margin}"}
    if claim.test == "value" and float(claim.margin or 0):
        return f"{claim.published} ± {claim.margin}"
    return claim.published or words[claim.test].format(margin=claim.margin)


def judge(
    claims: pd.DataFrame, source: Source, measured: Mapping[str, Any], reasons: Mapping[str, str]
) -> pd.DataFrame:
    """A row for each of a study's `claims` that this data bears on.

    Args:
        claims: What `published_claims` gives.
        source: The named data set that was used.
        measured: Our result for each claim's key: an `Estimate`, or text for the test "equal".
        reasons: For each part of the notebook, why it may have left a claim unmeasured.
    """
    is_on_its_data = claims["data"] == source.name
    # A claim that holds for any data gets a second look, unless this data set has its own under that key.
    has_its_own = claims["key"].isin(claims.loc[is_on_its_data, "key"])
    gets_second_look = (claims["scope"] == "any") & ~has_its_own & ~claims["key"].duplicated()

    rows = []
    for claim in claims[is_on_its_data | gets_second_look].itertuples():
        row = {
            "study": int(claim.study),
            "key": claim.key,
            "judged on": claim.data,
            "claim": claim.claim,
            "published": expectation(claim),
        }
        ours = measured.get(claim.key)
        if ours is None or (isinstance(ours, Estimate) and np.isnan(ours.value)):
            reason = (
                reasons.get(claim.part) or f"Something that it needs is missing on {source_label(source)}."
            )
            rows.append(row | {"verdict": NOT_RUN, "reason": reason})
            continue
        if isinstance(ours, str):
            row["ours"] = ours
        else:
            row |= {"ours": ours.value, "low": ours.low, "high": ours.high}
        if claim.scope == "any" or (claim.scope == "own" and source.published):
            row["verdict"] = verdict(claim.test, claim.published, float(claim.margin or 0), ours)
        else:
            row["verdict"] = NOT_COMPARABLE
        rows.append(row)
    return pd.DataFrame(rows, columns=_COLUMNS)
