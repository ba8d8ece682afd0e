"""The one list of the studies. The command, the report and the summary all read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Study:
    """A notebook that `recutils run` executes.

    Attributes:
        notebook: Its file's name without the ending. It starts with the study's number, as two digits.
        title: A few words, for tables and figures.
        source: Who made the claims that it tests.
        profiles: For each profile, the parameters that it sets. The default profile is the notebook's own.
    """

    notebook: str
    title: str
    source: str = ""
    profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def number(self) -> int:
        """What the command and the table of claims call it."""
        return int(self.notebook[:2])


STUDIES = (
    Study(
        "01_ga_tuning",
        "GA tuning",
        "Griffith, O'Riordan and Sorensen (2011)",
        {"paper": {"data": ["ml-100k", "book-crossing", "lastfm", "epinions"], "audit_seeds": 10}},
    ),
    Study(
        "02_coclustering",
        "Co-clustering",
        "Huynh and Vu (2007)",
        {"paper": {"data": ["ml-1m", "netflix"]}},
    ),
    Study(
        "03_topn_puresvd",
        "Top-N",
        "Cremonesi, Koren and Turrin (2010)",
        {"paper": {"data": ["ml-1m", "netflix"], "probes": 5}},
    ),
    Study(
        "04_transcript_perturbation",
        "Transcripts and noise",
        "Carleton College's comps project (2006-07)",
        {"paper": {"data": ["ml-100k", "oulad", "netflix"]}},
    ),
    Study(
        "05_three_approaches",
        "Three approaches",
        "The TasteEngine project's evaluation plan",
        {"paper": {"data": ["ml-100k"]}},
    ),
)

# It reads the studies' verdicts, so it runs last whatever their numbers are.
SUMMARY = Study("06_summary", "Summary", profiles={"paper": {"data": ["ml-100k", "ml-1m"]}})
