"""The first screen: what the studies found, in plain sentences."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from IPython.display import display
from markupsafe import Markup

from recutils.reporting.claims import JUDGED, NOT_RUN
from recutils.reporting.glossary import Glossary
from recutils.reporting.html import render
from recutils.reporting.sentences import listed
from recutils.reporting.sheets import read_sheet
from recutils.reporting.study_run import StudyRun
from recutils.reporting.verdicts import JudgedClaim, judged_claims
from recutils.studies import registry


@dataclass
class Answer:
    """What one study has to say in this run. The frames are its tables, and are empty if it is absent."""

    study: registry.Study
    data: pd.DataFrame = field(default_factory=pd.DataFrame)
    findings: pd.DataFrame = field(default_factory=pd.DataFrame)
    claims: pd.DataFrame = field(default_factory=pd.DataFrame)
    remark: str = ""  # why it is absent, or when it was made if it is reused

    @classmethod
    def read(cls, study: registry.Study, out: Path, remark: str = "") -> "Answer":
        """From the study's tables in an output folder."""
        paths = [out / "tables" / f"{study.number:02}_{name}.csv" for name in ("data", "findings", "claims")]
        data, findings, claims = (read_sheet(path) if path.exists() else pd.DataFrame() for path in paths)
        return cls(study, data, findings, claims, remark)

    def texts(self, *kinds: str) -> list[tuple[str, str]]:
        """The findings of these kinds, each after the label of its data set."""
        rows = [row for row in self.findings.to_dict("records") if row["kind"] in kinds]
        return list(dict.fromkeys((row["data"], row["text"]) for row in rows))

    @property
    def is_skipped(self) -> bool:
        """True if no part of the study could apply to the data."""
        return bool(self.texts("skipped")) and not self.texts("finding", "added")

    @property
    def judged(self) -> list[JudgedClaim]:
        """All of the study's published claims."""
        return judged_claims(self.study.number, self.claims)


def headlines(claims: Iterable[JudgedClaim]) -> dict[tuple[str, str], list[JudgedClaim]]:
    """Claims by their sentence and verdict, since one sentence may be tested on several data sets.

    A claim is left out unless it is judged on its own data or in a second look.
    """
    groups: dict[tuple[str, str], list[JudgedClaim]] = {}
    for one in claims:
        if any(result.verdict in JUDGED for result in (one.result, *one.second_looks)):
            groups.setdefault((one.claim.claim, one.result.verdict), []).append(one)
    return groups


def judged_on(claims: Iterable[JudgedClaim]) -> str:
    """Which data these claims were judged on, and which of the results are recorded ones."""
    places: dict[str, list[str]] = {}
    for one in claims:
        if one.result.verdict == NOT_RUN:
            opening = "Not yet run on"
        else:
            opening = "Recorded on" if one.result.recorded else "This run, on"
        stand_in = f" (in place of {one.claim.stands_in_for})" if one.claim.stands_in_for else ""
        places.setdefault(opening, []).append(one.result.data + stand_in)
    return " ".join(f"{opening} {listed(data)}." for opening, data in places.items())


def tally(claims: Iterable[JudgedClaim]) -> str:
    """How many claims got each verdict, in words."""
    counts = Counter(one.result.verdict for one in claims)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in JUDGED if counts[verdict])


def overview(summary: Answer, answers: list[Answer], is_own_data: bool, links: bool = False) -> Markup:
    """On a user's data, which model to use and each study's findings. Otherwise, which claims hold."""
    return render(
        "own_data.html" if is_own_data else "named_data.html",
        summary=summary,
        answers=answers,
        links=links,
        glossary=Glossary(),
        headlines=headlines,
        judged_on=judged_on,
        tally=tally,
    )


def show_overview(run: StudyRun) -> None:
    """Show, in the summary's notebook, the results in its output folder that match its data and seed."""
    summary = Answer.read(registry.SUMMARY, run.out)
    answers = [_matching(Answer.read(study, run.out), run) for study in registry.STUDIES]
    html = overview(summary, answers, run.is_own_data)
    display({"text/plain": html.striptags(), "text/html": str(html)}, raw=True)


def _matching(answer: Answer, run: StudyRun) -> Answer:
    """The answer without whatever came from other data or another seed."""
    made = answer.data
    if "seed" not in made:
        return Answer(answer.study, remark="It has no results in this output folder.")
    same_data = made["sha256"] == run.ratings.fingerprint()
    if run.is_bundled:  # each study has the bundled data that suits it
        same_data |= made["bundled"]
    if not same_data.any():
        return Answer(answer.study, remark="Left out: its results here come from other data.")
    kept = made[same_data & (made["seed"] == run.seed)]
    if kept.empty:
        return Answer(answer.study, remark=f"Left out: its results here come from seed {made['seed'].min()}.")
    findings, claims = (table[table["data"].isin(kept["data"])] for table in (answer.findings, answer.claims))
    return Answer(answer.study, kept, findings, claims, f"Made on {kept['date'].max()} with seed {run.seed}.")
