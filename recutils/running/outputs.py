"""The output folder. Results are made aside, then replace only what an earlier run left untouched."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recutils.running.plan import Job, RunError, digest

FORMAT = 1
REPORT = "index.html"


class Outputs:
    """The manifest gives each file's hash, and for each study its files and what they were made from."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = folder / ".recutils" / "manifest.json"
        self.stage = self.manifest.with_name("stage")
        self.hashes: dict[str, list[str | None]] = {}
        self.studies: dict[str, dict[str, Any]] = {}

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Keep other runs out, and provide an empty `stage`."""
        self.manifest.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.manifest.with_name("lock")).acquire(timeout=0)
        except Timeout as error:
            raise RunError(f"Another run is writing to {self.folder}. Wait, or use another --out.") from error
        with lock:
            self._read()
            shutil.rmtree(self.stage, ignore_errors=True)  # left by a run that was killed
            self.stage.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.stage, ignore_errors=True)

    def reserve(self, jobs: list[Job]) -> None:
        """Refuse, before any work, if a file that these studies may write is not ours to replace."""
        names = [REPORT]
        for job in jobs:
            if record := self.studies.get(job.study.notebook):
                names += [*record["files"], *job.executions]
            else:  # its tables and figures have no known names yet
                names += files_of(job, self.folder)
        if fault := self._in_the_way(names):
            raise RunError(f"{fault} Move it, or use another --out.")

    def copy_to_stage(self, names: list[str]) -> bool:
        """Copy an earlier run's files to the stage, if all of them are as it left them."""
        if not all(map(self._ours, names)):
            return False
        for name in names:
            (self.stage / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(self.folder / name, self.stage / name)
        return True

    def publish(self, records: dict[str, dict[str, Any]]) -> None:
        """Move these studies' files and the report from the stage into place."""
        new = [*(name for record in records.values() for name in record["files"]), REPORT]
        old = {name for stem in records for name in self.studies.get(stem, {}).get("files", [])} - set(new)
        if fault := self._in_the_way(new):
            aside = tempfile.mkdtemp(prefix="results-", dir=self.folder)
            shutil.copytree(self.stage, aside, dirs_exist_ok=True)
            raise RunError(f"{fault} The new results are in {aside} instead.")
        # Both versions count as ours while files move, so that a run killed here does not block the next.
        for name in new:
            self.hashes[name] = [*self.hashes.get(name, []), digest(self.stage / name)]
        self.studies |= {stem: record | {"key": None} for stem, record in records.items()}
        self._write()
        for name in new:
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.move(self.stage / name, self.folder / name)
            del self.hashes[name][:-1]
        for name in filter(self._ours, old):
            (self.folder / name).unlink()
            del self.hashes[name]
        self.studies |= records
        self._write()

    def _ours(self, name: str) -> bool:
        path = self.folder / name
        return not path.is_symlink() and digest(path) in self.hashes.get(name, [])

    def _in_the_way(self, names: Iterable[str]) -> str:
        for path in (self.folder / "tables", self.folder / "figures"):
            if path.exists() and not path.is_dir():
                return f"{path} is not a folder."
        for name in names:
            path = self.folder / name
            if (path.exists() or path.is_symlink()) and not self._ours(name):
                cause = "has been edited since the last run" if name in self.hashes else "is not from a run"
                return f"{path} {cause}, and could be overwritten."
        return ""

    def _read(self) -> None:
        if not self.manifest.exists():
            return
        try:
            saved = json.loads(self.manifest.read_text("utf-8"))
            if saved["format"] != FORMAT:
                raise RunError(f"{self.folder} is from another version of recutils. Use another --out.")
            self.hashes, self.studies = saved["hashes"], saved["studies"]
        except (ValueError, KeyError, TypeError) as error:
            raise RunError(f"{self.manifest} is damaged. Use another --out.") from error

    def _write(self) -> None:
        draft = self.stage / self.manifest.name
        content = {"format": FORMAT, "hashes": self.hashes, "studies": self.studies}
        draft.write_text(json.dumps(content, indent=1), "utf-8")
        draft.replace(self.manifest)


def files_of(job: Job, folder: Path) -> list[str]:
    """A job's executed notebooks, and its study's tables and figures in a folder."""
    prefix = f"{job.study.number:02}_"
    paths = [*folder.glob(f"tables/{prefix}*"), *folder.glob(f"figures/{prefix}*")]
    return [*job.executions, *sorted(path.relative_to(folder).as_posix() for path in paths)]
