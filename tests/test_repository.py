"""The committed notebooks, the wheel and the pinned versions."""

import re
import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from recutils.studies import registry

ROOT = Path(__file__).resolve().parent.parent
STUDIES = sorted(ROOT.glob("notebooks/[0-9]*.ipynb"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_a_committed_study_is_fully_executed_and_holds_no_machine_path(path):
    # nbval passes an unexecuted cell without comparing anything.
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not [output for cell in cells for output in cell.outputs if output.output_type == "error"]
    text = path.read_text("utf-8")
    assert str(ROOT) + "/" not in text
    assert not re.findall(r"(?<![\w+/\\])(?:/(?:home|Users|root|tmp|var|opt|usr)/|[A-Z]:\\\\)\S*", text)


def test_the_interactive_notebook_is_committed_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(ROOT / "notebooks/explore.ipynb", 4).cells)


def test_nbval_fails_when_a_result_is_changed(tmp_path):
    def result(kind, text):
        data = {"text/plain": "R", kind: text}
        output = new_output("execute_result", data, execution_count=1)
        code = "type('R', (), {'__repr__': lambda _: 'R', '_repr_html_': lambda _: 'RMSE 0.887'})()"
        return new_code_cell(code if kind == "text/html" else "0.887", outputs=[output], execution_count=1)

    cells = [
        result("text/plain", "0.887"),
        result("text/plain", "0.886"),
        result("text/html", "RMSE 0.887"),
        result("text/html", "RMSE 0.886"),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "01_study.ipynb")
    for name in ("notebooks/conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    command = [sys.executable, "-m", "pytest", "--nbval", "-v", "01_study.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"(PASSED|FAILED) +\S*\[", done.stdout) == ["PASSED", "FAILED"] * 2, done.stdout


def test_refreshing_drops_what_papermill_added(tmp_path):
    timed = {"papermill": {"duration": 1.5}, "execution": {}}
    result = new_output("execute_result", {"text/plain": "0"}, execution_count=3)
    cells = [
        new_code_cell("seed = 0", execution_count=1, metadata={"tags": ["parameters"], **timed}),
        new_code_cell("out = '/somewhere'", execution_count=2, metadata={"tags": ["injected-parameters"]}),
        new_code_cell("seed", execution_count=3, outputs=[result], metadata={"tags": [], **timed}),
    ]
    for folder in ("out", "notebooks"):
        (tmp_path / folder).mkdir()
    notebook = new_notebook(cells=cells, metadata={"papermill": {"input_path": "/somewhere"}})
    nbformat.write(notebook, tmp_path / "out/01_a.ipynb")
    runpy.run_path(str(ROOT / "scripts/keep.py"))["keep"]("default", tmp_path / "out", tmp_path)
    text = (tmp_path / "notebooks/01_a.ipynb").read_text()
    assert not re.search("papermill|somewhere|duration", text)
    assert re.findall(r'"execution_count": (\d)', text) == ["1", "2", "2"]
    assert '"parameters"' in text


def test_the_wheel_holds_what_a_run_needs_and_no_leftovers(tmp_path):
    wheel = pytest.importorskip("hatchling.builders.wheel")
    for name in ("recutils", "data", "notebooks"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", "out"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        if (ROOT / name).exists():
            shutil.copy(ROOT / name, tmp_path)
    for name in ("out/01_a.ipynb", ".ipynb_checkpoints/01_a.ipynb", "Untitled.ipynb"):
        (tmp_path / "notebooks" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "notebooks" / name).touch()
    (built,) = wheel.WheelBuilder(str(tmp_path)).build(
        directory=str(tmp_path / "dist"), versions=["standard"]
    )
    with zipfile.ZipFile(built) as archive:
        names = set(archive.namelist())
    notebooks = {f"recutils/bundle/notebooks/{path.name}" for path in [*STUDIES, Path("explore.ipynb")]}
    data = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("data/**/*") if path.is_file()]
    assert {name for name in names if "/notebooks/" in name} == notebooks
    assert {f"recutils/bundle/{name}" for name in data} < names
    assert {"recutils/reporting/templates/report.html", "recutils/cli.py"} < names


def test_every_dependency_is_pinned_and_in_the_conda_environment():
    def names(lines):
        return {re.match(r"[\w.-]*", line.strip(" -"))[0].lower().removesuffix("-base") for line in lines}

    extras = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    needed = names(PROJECT["dependencies"] + extras) - {"recutils"}
    assert not needed - names((ROOT / "constraints.txt").read_text().splitlines()), "run `make pins`"
    assert not needed - names((ROOT / "environment.yml").read_text().splitlines()) - {"mypy", "ruff"}


def test_imports_run_one_way():
    layers = {
        "data": 0,
        "kernels": 0,
        "models": 1,
        "evaluation": 2,
        "studies": 3,
        "reporting": 4,
        "running": 5,
    }
    upward = [
        (path.name, imported)
        for path in ROOT.glob("recutils/*/*.py")
        for imported in re.findall(r"(?:from|import) recutils\.(\w+)", path.read_text("utf-8"))
        if imported != path.parent.name and layers.get(imported, -1) >= layers[path.parent.name]
    ]
    assert upward == []


def test_the_registry_lists_every_numbered_notebook():
    listed = [study.notebook for study in (*registry.STUDIES, registry.SUMMARY)]
    assert sorted(listed) == [path.stem for path in STUDIES]


def test_the_readme_shows_the_recorded_verdicts():
    text = (ROOT / "README.md").read_text("utf-8")
    assert runpy.run_path(str(ROOT / "scripts/readme.py"))["updated"](text) == text, "run scripts/readme.py"
