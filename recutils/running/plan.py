"""From a request to the notebooks that it runs, each with its parameters."""

import ast
import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import nbformat

from recutils import bundle
from recutils.data.datasets import DATASETS
from recutils.studies import registry


class RunError(Exception):
    """A run was refused or has failed. The message is all that the user needs."""


@dataclass(frozen=True)
class Job:
    """A notebook with the parameters to run it with."""

    number: int
    notebook: Path
    parameters: dict[str, Any]  # all but `out`; `data` is a list, and files are absolute

    @property
    def files(self) -> list[str]:
        """The user's own files that it reads."""
        named = [*self.parameters["data"], self.parameters["items"]]
        return [entry for entry in named if os.path.isabs(entry)]

    def key(self) -> str:
        """A hash of what the results depend on: the notebook's code, its parameters and the user's files."""
        code = [cell.source for cell in nbformat.read(self.notebook, 4).cells if cell.cell_type == "code"]
        hashes = [digest(Path(file)) for file in self.files]
        return hashlib.sha256(repr([code, self.parameters, hashes]).encode()).hexdigest()


def digest(path: Path) -> str | None:
    """A file's SHA-256, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plan(wanted: list[str], profile: str, given: dict[str, Any]) -> tuple[list[Job], set[int]]:
    """A job for every notebook, in the order of running, and the numbers of those that are wanted.

    The others' jobs tell whether their earlier results are what this request would have given.
    """
    studies = [*registry.STUDIES, registry.SUMMARY]
    _require("profile", profile, {"default", *(name for study in studies for name in study.profiles)})
    chosen = {_number(name, studies) for name in wanted} or {study.number for study in studies}
    notebooks = {study.number: bundle.NOTEBOOKS / f"{study.notebook}.ipynb" for study in studies}
    declared = {number: _declared(path) for number, path in notebooks.items()}
    for name, value in given.items():
        _require("parameter", name, {known for number in chosen for known in declared[number]})
        for number in chosen:
            _check_kind(name, value, declared[number].get(name))
    jobs = []
    for study in studies:
        parameters = _parameters(declared[study.number], dict(study.profiles.get(profile, {})), given)
        jobs.append(Job(study.number, notebooks[study.number], parameters))
    return jobs, chosen


def _require(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, known, 1))
        raise RunError(f"There is no {kind} {name!r}.{hint} The choices are {', '.join(sorted(known))}.")


def _check_kind(name: str, value: Any, usual: Any) -> None:
    """Refuse a slip such as `-p seed one` now, not in the middle of a study."""
    if usual is not None and value is not None and name != "data" and _kind(value) != _kind(usual):
        raise RunError(f"The parameter {name!r} takes {_kind(usual)} such as {usual!r}, not {value!r}.")


def _kind(value: Any) -> str:
    kinds = {bool: "True or False", int: "a number", float: "a number", str: "text", dict: "a dictionary"}
    return kinds.get(type(value), "a list")


def _number(name: str, studies: list[registry.Study]) -> int:
    if name.isdecimal() and int(name) in {study.number for study in studies}:
        return int(name)
    numbers = {study.notebook: study.number for study in studies}
    _require("study", name.removesuffix(".ipynb"), numbers)
    return numbers[name.removesuffix(".ipynb")]


def _declared(notebook: Path) -> dict[str, Any]:
    (cell,) = (c for c in nbformat.read(notebook, 4).cells if "parameters" in c.metadata.get("tags", []))
    lines = [line for line in ast.parse(cell.source).body if isinstance(line, ast.Assign)]
    values = {ast.unparse(line.targets[0]): ast.literal_eval(line.value) for line in lines}
    return {name: value for name, value in values.items() if name != "out"}


def _parameters(declared: dict[str, Any], profile: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    for name in profile:
        _require("parameter", name, declared)
    values = declared | profile | {name: value for name, value in given.items() if name in declared}
    data = [values["data"]] if isinstance(values["data"], str) else values["data"]
    if not data or not isinstance(data, list | tuple):
        raise RunError(f"The parameter 'data' takes a data set, a file or a list of them, not {data!r}.")
    values["data"] = [entry if entry in DATASETS else _file(entry, DATASETS) for entry in map(str, data)]
    values["items"] = values["items"] and _file(str(values["items"]))
    return values


def _file(name: str, names: Collection[str] = ()) -> str:
    path = os.path.abspath(os.path.expanduser(name))
    if not name or not os.path.exists(path):
        if names:
            _require("file or data set", name, names)
        raise RunError(f"There is no file {name!r}.")
    return path
