"""The real notebooks, through the command, on data that they were not written for."""

import numpy as np
import pandas as pd
import papermill
import pytest

from recutils import bundle
from recutils.cli import main
from recutils.data.netflix import write_netflix
from recutils.data.simulation import simulate_ratings


def verdicts(out, *studies):
    return pd.concat(pd.read_csv(out / "tables" / f"0{study}_claims.csv") for study in studies)


def test_a_small_file_on_a_negative_scale_gets_every_study_that_applies(tmp_path):
    frame = simulate_ratings(40, 30, 300, seed=1).to_frame()
    marks = (frame.rating - 3) * 4 + np.random.default_rng(0).uniform(-2, 2, len(frame))
    frame = pd.DataFrame(
        {"Student": "Zed-" + frame.user.astype(str), "Course": "<i>" + frame.item.astype(str), "Grade": marks}
    )
    frame.to_csv(tmp_path / "marks.csv", sep=";", index=False)
    quick = ["-p", "generations", "3", "-p", "audit_seeds", "2", "-p", "restarts", "1"]
    assert main(["run", "--data", str(tmp_path / "marks.csv"), "--out", str(tmp_path / "out"), *quick]) == 0
    page = (tmp_path / "out" / "index.html").read_text()
    for wanted in (
        "for predicting ratings",
        "for ranking",
        "negative ratings",
        "no item attributes",
        "&lt;i&gt;",
    ):
        assert wanted in page
    assert "Zed-" not in page
    assert not any(f"{mark:.6f}"[:-1] in page for mark in marks)
    ran = verdicts(tmp_path / "out", 1, 2, 3, 4, 5).query("verdict != 'not run'")
    assert set(ran.study) == {1, 2, 3, 4, 5}
    assert ran.data.str.startswith("marks.csv").all()


def test_simulated_netflix_files_run_and_are_never_called_netflix(tmp_path, monkeypatch):
    write_netflix(tmp_path / "netflix", users=600, items=120, count=20_000, probe=1500)
    monkeypatch.setenv("RECUTILS_DATA", str(tmp_path))
    quick = ["-p", "grids", "[2, 5]", "-p", "removals", "[1]", "-p", "noise", "[1]"]
    assert main(["run", "2", "3", "4", "--data", "netflix", "--out", str(tmp_path / "out"), *quick]) == 0
    claims = verdicts(tmp_path / "out", 2, 3, 4).dropna(subset="data")
    assert set(claims[claims.data.str.startswith("Netflix-format files")].study) == {2, 3, 4}
    assert not claims.data.str.startswith("netflix").any()
    assert claims[claims.claim.str.startswith("Netflix:")].verdict.tolist() == ["not comparable"] * 3


def test_plain_papermill_refuses_a_misspelt_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="no parameter 'sed'"):
        papermill.execute_notebook(bundle.NOTEBOOKS / "03_topn_puresvd.ipynb", None, {"sed": 1}, cwd=tmp_path)
