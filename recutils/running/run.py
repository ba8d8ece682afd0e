"""A whole run: check the request, execute the studies aside, write the report, publish."""

import hashlib
import platform
import warnings
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from recutils.data.datasets import DATASETS
from recutils.reporting.notebook import open_data
from recutils.reporting.report import write_report
from recutils.running.execute import execute
from recutils.running.outputs import REPORT, Outputs, files_of
from recutils.running.plan import Job, plan
from recutils.studies import registry
from recutils.sweeps import cluster

LIBRARIES = ("recutils", "numpy", "scipy", "pandas", "numba", "matplotlib", "papermill")


def run(wanted: list[str], profile: str, given: dict[str, Any], out: Path, scheduler: str = "") -> Path:
    """Run the wanted studies (all, if none is named) with the `given` parameters. Returns the report."""
    jobs, numbers = plan(wanted, profile, given)
    chosen = [job for job in jobs if job.number in numbers]
    if scheduler:
        with cluster(scheduler):
            print(f"Sweeps will run on {scheduler}.")
    _check_data(chosen)
    outputs, versions = Outputs(out), _versions()
    with outputs.opened():
        outputs.reserve(chosen)
        shown: list[Job] = []
        keys: dict[int, str] = {}
        records = {}
        for job in jobs:
            # A summary goes stale when the studies that it read are joined or replaced by others.
            inputs = [job.key(), versions, keys if job.number == registry.SUMMARY.number else None]
            key = hashlib.sha256(repr(inputs).encode()).hexdigest()
            if job in chosen:
                execute(job, outputs.stage, scheduler)
                files = [job.notebook.name, *files_of(job, outputs.stage)]
                time = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
                records[job.notebook.stem] = {"key": key, "files": files, "time": time}
            elif not outputs.reuse(job, key):
                continue
            shown.append(job)
            keys[job.number] = key
        everything = outputs.studies | records
        times = {job.notebook.stem: everything[job.notebook.stem]["time"] for job in shown}
        left_out = sorted(everything.keys() - times.keys())
        write_report(
            outputs.stage / REPORT,
            {job.notebook.stem: job.parameters for job in shown},
            private=[str(outputs.stage), *(file for job in shown for file in job.files)],
            profile=profile,
            versions=versions,
            times=times,
            left_out=left_out,
        )
        outputs.publish(records)
    if left_out:
        print(f"Kept, but left out of the report as not of this run: {', '.join(left_out)}.")
    return out / REPORT


def _check_data(jobs: list[Job]) -> None:
    """Load each data set once, so that a fault shows now and not many minutes in."""
    checked = []
    for job in jobs:
        for entry in job.parameters["data"]:
            request = entry, job.parameters["items"], job.parameters["reading"]
            optional = entry in DATASETS and DATASETS[entry].optional
            if not optional and request not in checked:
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
