"""A whole run: check the request, execute the studies aside, write the report, publish."""

import hashlib
import platform
import warnings
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from recutils.reporting.report import write_report
from recutils.reporting.study import open_data
from recutils.running.execute import execute
from recutils.running.outputs import REPORT, Outputs, files_of
from recutils.running.plan import SUMMARY, Study, plan
from recutils.sweeps import cluster

LIBRARIES = ("recutils", "numpy", "scipy", "pandas", "numba", "matplotlib", "papermill")


def run(wanted: list[str], profile: str, given: dict[str, Any], out: Path, scheduler: str = "") -> Path:
    """Run the wanted studies (all, if none is named) with the `given` parameters. Returns the report."""
    chosen, others = plan(wanted, profile, given)
    if scheduler:
        with cluster(scheduler):
            print(f"Sweeps will run on {scheduler}.")
    _check_data(chosen)
    outputs, versions = Outputs(out), _versions()
    with outputs.opened():
        outputs.reserve(chosen)
        shown: list[Study] = []
        keys: dict[int, str] = {}
        records = {}
        for study in sorted(chosen + others, key=lambda study: study.number):
            # A summary goes stale when the studies that it read are joined or replaced by others.
            inputs = [study.key(), versions, keys if study.number == SUMMARY else None]
            key = hashlib.sha256(repr(inputs).encode()).hexdigest()
            if study in chosen:
                execute(study, outputs.stage, scheduler)
                files = [study.notebook.name, *files_of(study, outputs.stage)]
                time = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
                records[study.notebook.stem] = {"key": key, "files": files, "time": time}
            elif not outputs.reuse(study, key):
                continue
            shown.append(study)
            keys[study.number] = key
        everything = outputs.studies | records
        times = {study.notebook.stem: everything[study.notebook.stem]["time"] for study in shown}
        left_out = sorted(everything.keys() - times.keys())
        write_report(
            outputs.stage / REPORT,
            {study.notebook.stem: study.parameters for study in shown},
            private=[str(outputs.stage), *(file for study in shown for file in study.files)],
            profile=profile,
            versions=versions,
            times=times,
            left_out=left_out,
        )
        outputs.publish(records)
    if left_out:
        print(f"Kept, but left out of the report as not of this run: {', '.join(left_out)}.")
    return out / REPORT


def _check_data(studies: list[Study]) -> None:
    """Load each data set once, so that a fault shows now and not many minutes in."""
    checked = []
    for study in studies:
        for entry in study.parameters["data"]:
            request = entry, study.parameters["items"], study.parameters["reading"]
            if entry != "netflix" and request not in checked:  # Netflix is optional, and slow to read
                checked.append(request)
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # the repr says it too
                    print(repr(open_data(*request)), flush=True)


def _versions() -> dict[str, str]:
    found = {"Python": platform.python_version()}
    for name in LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = "not installed"
    return found
