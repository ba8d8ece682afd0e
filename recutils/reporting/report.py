"""Executed notebooks as one HTML page that needs no network and no scripts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markupsafe import escape

from recutils.data.datasets import DATASETS
from recutils.reporting.blocks import CODE_STYLE, notebook_blocks
from recutils.reporting.html import render
from recutils.reporting.overview import Answer, overview
from recutils.studies import registry


@dataclass(frozen=True)
class Section:
    """One study's part in a report.

    Attributes:
        study: The study.
        executions: The name of each executed notebook, with its parameters. Empty if the study is absent.
        time: When it was run.
        remark: Why it is absent, or what else a reader should know of its results.
    """

    study: registry.Study
    executions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    time: str = ""
    remark: str = ""


def write_report(
    path: Path, sections: list[Section], private: list[str], profile: str, versions: Mapping[str, str]
) -> None:
    """Report on the notebooks and tables beside `path`. The summary's section is the last.

    The `private` paths show as names alone.
    """
    folder = path.parent
    answers = [Answer.read(section.study, folder, section.remark) for section in sections]
    shown = [section for section in sections if section.executions]
    skipped = [answer.study for answer in answers if answer.is_skipped]
    parameters = [one for section in shown for one in section.executions.values()]
    is_own_data = any(one["data"] not in DATASETS for one in parameters)
    if is_own_data:  # its owner comes for the choice of a model
        shown.sort(key=lambda section: section.study != registry.SUMMARY)
    data = {
        row["data"]: row
        for answer in answers
        for row in answer.data.astype(object).fillna("").to_dict("records")
    }

    *study_answers, summary = answers
    page = str(
        render(
            "report.html",
            is_own_data=is_own_data,
            overview=overview(summary, study_answers, is_own_data, links=True),
            sections=[
                (
                    section,
                    [] if is_own_data and section.study in skipped else _pages(section, folder, is_own_data),
                )
                for section in shown
            ],
            data=data,
            seed=parameters[0]["seed"],
            profile=profile,
            versions=versions,
            code_style=CODE_STYLE,
            in_words=_in_words,
        )
    )
    for name in sorted(private, key=len, reverse=True):
        if os.path.isabs(name):
            short = escape(Path(name).name)
            page = page.replace(name, short).replace(escape(name), short)
    path.write_text(page, "utf-8")


def _pages(section: Section, folder: Path, is_own_data: bool) -> list[dict[str, Any]]:
    """Each execution's data and blocks. The first has the whole notebook, and the others only results."""
    left_out = {"notebook-only", "source"} if is_own_data else {"notebook-only"}
    pages: list[dict[str, Any]] = []
    for name, parameters in section.executions.items():
        if pages:
            blocks = notebook_blocks(folder / name, left_out | {"method"})
            blocks = [block for block in blocks if block.kind not in ("prose", "code")]
        else:
            blocks = notebook_blocks(folder / name, left_out)
        pages.append({"data": _in_words(parameters["data"]), "blocks": blocks})
    return pages


def _in_words(value: Any) -> str:
    """A parameter's value without Python's punctuation, and a file by its name alone."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(part)}" for name, part in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) and os.path.isabs(value):
        return Path(value).name
    return "none" if value is None else str(value)
