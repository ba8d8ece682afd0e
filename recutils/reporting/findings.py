"""Computed sentences, and the scoreboard over all studies."""

from pathlib import Path

import pandas as pd

from recutils import bundle
from recutils.evaluation.comparing import best, oriented, standings
from recutils.evaluation.intervals import Estimate
from recutils.evaluation.metrics import Metric, as_metric
from recutils.reporting.claims import VERDICTS, judge
from recutils.reporting.sheets import read_sheet
from recutils.studies import registry


def versus(first: str, second: str, margin: Estimate, measure: str) -> str:
    """A sentence on which of two is better. `margin` is positive where the first is better."""
    if margin.low > 0:
        return f"{first} beats {second} by {margin} in {measure}"
    if margin.high < 0:
        return f"{second} beats {first} by {-margin} in {measure}"
    return f"{first} and {second} cannot be told apart in {measure} (the difference is {margin})"


def winner(scores: pd.Series, metric: Metric | str, label: str = "") -> str:
    """A sentence on which of these estimates of a metric is best, and how sure that is."""
    top, standing = best(scores, metric), standings(scores, metric)
    opening = f"{top} has the best {label or as_metric(metric).name}, {scores[top]}"
    if close := [str(name) for name in standing if standing[name] == "cannot be told apart"]:
        return f"{opening}, but cannot be told apart from {'; '.join(close)}."
    if len(standing) == 1:
        return f"{opening}."
    second, higher = best(scores.drop(top), metric), oriented(scores, metric)
    return f"{opening}, and beats every other: the next, {second}, by {higher[top] - higher[second]}."


def scoreboard(out: str) -> tuple[pd.DataFrame, str]:
    """Every claim's verdict from the tables in `out`, and a sentence on where they came from."""
    folder = Path(out) / "tables"
    if any(folder.glob("*_claims.csv")):
        return _read_claims(folder), "These verdicts come from the studies' tables in the output folder."
    origin = "No study has written to the output folder, so these are the recorded verdicts of a default run."
    return _read_claims(bundle.DATA / "results" / "default"), origin


def _read_claims(folder: Path) -> pd.DataFrame:
    tables = []
    for study in registry.STUDIES:
        path = folder / f"{study.number:02}_claims.csv"
        tables.append(read_sheet(path) if path.exists() else judge(study.number, {}, {}))
    return pd.concat(tables)


def verdict_counts(claims: pd.DataFrame) -> pd.DataFrame:
    """How many claims of each study (rows) got each verdict (columns)."""
    counts = pd.crosstab(claims["study"].to_numpy(), claims["verdict"].to_numpy())
    titles = {study.number: f"{study.number} {study.title}" for study in registry.STUDIES}
    counts = counts.reindex(columns=VERDICTS, fill_value=0).rename(titles)
    return counts.rename_axis(index="study", columns=None)
