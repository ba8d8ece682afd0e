"""Each claim with the verdict to believe, and with any second looks on other data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recutils import bundle
from recutils.reporting.claims import JUDGED, NOT_RUN, expectation, published_claims
from recutils.reporting.html import render
from recutils.reporting.sheets import read_sheet
from recutils.reporting.tables import Cell, interval_cell


@dataclass(frozen=True)
class Result:
    """Our result for a claim on one data set."""

    data: str
    ours: Cell
    verdict: str
    reason: str = ""
    recorded: bool = False


@dataclass(frozen=True)
class JudgedClaim:
    """A row of `claims.csv`, with the result on the data that it names and the results elsewhere."""

    claim: Any
    result: Result
    second_looks: list[Result]

    @property
    def expected(self) -> str:
        """What the claim expects."""
        return expectation(self.claim)

    @property
    def is_judged(self) -> bool:
        """False for a claim that was not run, or whose figure cannot be compared."""
        return self.result.verdict in JUDGED


def recorded_table(study: int, name: str) -> pd.DataFrame:
    """One of a study's tables as the paper profile recorded it. It is empty if there is none."""
    path = bundle.DATA / "results" / "paper" / f"{study:02}_{name}.csv"
    return read_sheet(path) if path.exists() else pd.DataFrame()


def judged_claims(study: int, fresh: pd.DataFrame) -> list[JudgedClaim]:
    """All of a study's claims. `fresh` holds this run's rows of the claims table, if there are any.

    The result on a claim's own data set is this run's if it measured one, and otherwise the recorded one.
    A recorded verdict lapses if the claim has since been given another expectation.
    """
    fresh_rows = fresh.to_dict("records")
    recorded_rows = recorded_table(study, "claims").to_dict("records")
    judged = []
    for claim in published_claims(study).itertuples():
        still_valid = [row for row in recorded_rows if row["published"] == expectation(claim)]
        now, before = _results(claim, fresh_rows), _results(claim, still_valid, recorded=True)
        on_its_data = [result for result in now + before if result.data == claim.data]
        on_its_data.sort(key=lambda result: result.verdict == NOT_RUN)
        missing = Result(claim.data, Cell("–"), NOT_RUN)
        second_looks = [result for result in now if result.data != claim.data]
        judged.append(JudgedClaim(claim, on_its_data[0] if on_its_data else missing, second_looks))
    return judged


def _results(claim: Any, rows: list[dict[str, Any]], recorded: bool = False) -> list[Result]:
    return [
        Result(
            row["data"], _ours(row), row["verdict"], "" if pd.isna(row["reason"]) else row["reason"], recorded
        )
        for row in rows
        if (row.get("key"), row.get("judged on")) == (claim.key, claim.data)
    ]


def _ours(row: dict[str, Any]) -> Cell:
    number = pd.to_numeric(row["ours"], errors="coerce")
    if isinstance(row["ours"], str) and np.isnan(number):
        return Cell(row["ours"])
    return interval_cell(number, float(row["low"]), float(row["high"]))


def verdicts_output(claims: list[JudgedClaim]) -> dict[str, str]:
    """A table of verdicts, as a notebook's output in plain text and in HTML."""
    lines = []
    for one in claims:
        results = [f"{r.verdict} on {r.data}: {r.ours}" for r in (one.result, *one.second_looks)]
        lines.append(f"{one.claim.claim} ({one.expected}): {'; '.join(results)}")
    return {"text/plain": "\n".join(lines), "text/html": str(render("verdicts.html", claims=claims))}
