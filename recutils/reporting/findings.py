"""Computed sentences, and the scoreboard over all studies."""

from pathlib import Path

import pandas as pd

from recutils import bundle
from recutils.evaluation.comparing import standings
from recutils.evaluation.intervals import Estimate
from recutils.evaluation.scoring import best, oriented
from recutils.reporting.claims import VERDICTS, judge
from recutils.reporting.sheets import read_sheet

STUDIES = {1: "GA tuning", 2: "Co-clustering", 3: "Top-N", 4: "Transcripts and noise", 5: "Three approaches"}


def versus(first: str, second: str, margin: Estimate, measure: str) -> str:
    """`margin` is positive where the first is better."""
    if margin.low > 0:
        return f"{first} beats {second} by {margin} in {measure}"
    if margin.high < 0:
        return f"{second} beats {first} by {-margin} in {measure}"
    return f"{first} and {second} cannot be told apart in {measure} (the difference is {margin})"


def winner(scores: pd.Series, measure: str = "") -> str:
    """Which row is best, and how sure that is."""
    top, higher, places = best(scores), oriented(scores), standings(scores)
    opening = f"{top} has the best {measure or scores.name}, {scores[top]}"
    if close := list(places.index[places == "cannot be told apart"]):
        return f"{opening}, but cannot be told apart from {'; '.join(map(str, close))}."
    if not (places == "worse").any():
        return f"{opening}."
    second = best(scores.drop(top))
    return f"{opening}, and beats every other: the next, {second}, by {higher[top] - higher[second]}."


def scoreboard(out: str) -> tuple[pd.DataFrame, str]:
    """Every claim's verdict from the tables in `out`, and where they came from."""
    folder, origin = (
        Path(out) / "tables",
        "These verdicts come from the studies' tables in the output folder.",
    )
    if not any(folder.glob("0[1-5]_claims.csv")):
        folder = bundle.DATA / "results" / "default"
        origin = (
            "No study has written to the output folder, so these are the recorded verdicts of a default run."
        )
    return read_claims(folder), origin


def read_claims(folder: Path) -> pd.DataFrame:
    paths = {number: folder / f"{number:02}_claims.csv" for number in STUDIES}
    return pd.concat(
        read_sheet(path) if path.exists() else judge(number, {}, {}) for number, path in paths.items()
    )


def verdict_counts(claims: pd.DataFrame) -> pd.DataFrame:
    counts = pd.crosstab(claims["study"].to_numpy(), claims["verdict"].to_numpy())
    counts = counts.reindex(columns=VERDICTS, fill_value=0).rename(
        lambda number: f"{number} {STUDIES[number]}"
    )
    return counts.rename_axis(index="study", columns=None)
