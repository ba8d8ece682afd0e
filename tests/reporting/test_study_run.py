import warnings

import numpy as np
import pandas as pd
import pytest

import recutils as ru
from recutils.evaluation.intervals import constant
from recutils.reporting import overview, plots, study_run
from recutils.reporting.sheets import read_sheet
from recutils.reporting.study_run import StudyRun

TITLES = ["<b>Up</b>", "=1+1", r"$5 a Day, \oops $9.99", "千と千尋"]


@pytest.fixture
def shown(monkeypatch):
    """What a notebook would display, less the description of its ratings."""
    outputs = []
    for module in (study_run, overview):
        monkeypatch.setattr(module, "display", lambda output, raw=False, **_: raw and outputs.append(output))
    return outputs


@pytest.fixture
def start(tmp_path, claims, shown):
    """Start a study on bundled data, or on one of two small files."""
    for name, rating in (("=mine.csv", 4), ("other.csv", 5)):
        (tmp_path / name).write_text(f"user,item,rating\na,x,{rating}\nb,x,1\n")

    def run(data="ml-small", number=1, seed=0):
        return StudyRun(number, str(tmp_path / data) if "." in data else data, "", {}, seed, tmp_path)

    return run


def saved(study, name):
    return read_sheet(study.out / "tables" / f"01_{name}.csv")


def test_text_stays_text_in_pages_sheets_and_plots(start, shown, tmp_path):
    study, table = start("=mine.csv"), pd.DataFrame({"score": [1.0, -2, 3, 4]}, TITLES).rename_axis("title")
    with study.part("titles"):
        study.table(table, "<i>Titles", "titles")
        study.figure(plots.dots(table), "<i>Titles", "titles")  # as mathematics, one title would not parse
    html = "".join(output.get("text/html", "") for output in shown)
    assert "&lt;b&gt;Up" in html and "<b>" not in html and "<i>" not in html
    assert "font" not in html
    assert "'=mine.csv,'=1+1,-2.0" in (tmp_path / "tables" / "01_titles.csv").read_text("utf-8")
    assert saved(study, "titles").title.tolist() == TITLES
    assert (tmp_path / "figures" / "01_titles_mine-csv.png").read_bytes() == shown[1]["image/png"]


def test_a_table_shows_no_python(start, shown):
    row = {"count": np.int64(1200), "flag": np.True_, "none": None, "pair": (1, 2), "score": constant(0.5)}
    start().table(pd.DataFrame([row]), "Caption.")
    assert " ".join(shown[0]["text/plain"].split()).endswith("1,200 yes – 1, 2 0.500")


def test_a_part_that_is_skipped_on_a_rerun_leaves_no_old_result_and_keeps_its_reason(start, shown):
    study = start()
    with study.part("errors"):
        study.claim("order", constant(1))
        study.finding("A is ahead.")
        study.table(pd.DataFrame({"a": [1]}), "Caption.", "errors")
    assert saved(study, "claims").verdict.tolist() == ["reproduced"]

    for _ in range(2):
        shown.clear()
        with study.part("errors"):
            raise ru.NotApplicable("Too few users.")
        with study.part("later"):
            study.needs("errors")
            pytest.fail("it went on with old results")
        assert [output["text/plain"] for output in shown] == ["Skipped: Too few users."] * 2
    assert saved(study, "claims")[["verdict", "reason"]].values.tolist() == [["not run", "Too few users."]]
    assert set(saved(study, "findings").kind) == {"skipped"}
    assert not (study.out / "tables" / "01_errors.csv").exists()


def test_a_skipped_model_is_mentioned_on_every_run_of_a_part(start, shown):
    study = start()
    for _ in range(2):
        with study.part("errors"):
            for _ in range(2):
                warnings.warn("Skipped EASE.", stacklevel=1)
    assert [output["text/plain"] for output in shown] == ["Skipped EASE."] * 2


def test_the_recorded_verdict_leads_and_this_runs_is_a_second_look(start, shown):
    study = start()
    with study.part("errors"):
        study.claim("order", constant(1))
        with pytest.raises(ValueError, match="typo"):
            study.claim("typo", constant(1))
    study.verdicts()
    (line,) = [line for line in shown[-1]["text/plain"].splitlines() if line.startswith("A beats B")]
    assert line.index("not reproduced on ml-100k: -0.250") < line.index("; reproduced on ml-small")
    judged, folded = shown[-1]["text/html"].split("<details>")
    assert "F1 is" in folded and "F1 is" not in judged


def test_no_claim_is_judged_on_a_users_file(start, shown):
    study = start("=mine.csv")
    with study.part("errors"):
        study.claim("order", constant(1))
    study.verdicts()
    assert saved(study, "claims").empty
    assert "A beats B" not in str(shown)


@pytest.mark.parametrize(
    "data, seed, wanted",
    [
        ("=mine.csv", 0, "A is ahead. Made on 2"),
        ("=mine.csv", 1, "Left out: its results here come from seed 0."),
        ("other.csv", 0, "Left out: its results here come from other data."),
        ("ml-small", 0, "Left out: its results here come from other data."),
    ],
)
def test_the_summary_shows_only_results_from_its_own_data_and_seed(start, shown, data, seed, wanted):
    study = start("=mine.csv")
    with study.part("errors"):
        study.finding("A is ahead.", added=True)
    overview.show_overview(start(data, number=6, seed=seed))
    text = shown[-1]["text/plain"]
    assert wanted in text
    assert ("A is ahead" in text) == ("Made on" in wanted)


def test_a_misspelt_data_set_is_named(start):
    with pytest.raises(ru.DataError, match="ml-smal'"):
        start("ml-smal")
