import warnings

import pandas as pd
import pytest

import recutils as ru
from recutils.reporting import notebook, plots
from recutils.reporting.sheets import read_sheet

TITLES = ["<b>Up</b>", "=1+1", r"$5 a Day, \oops $9.99"]


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(notebook, "display", lambda output, **_: outputs.append(output))
    with warnings.catch_warnings():
        yield outputs


def test_text_stays_text_in_pages_sheets_and_plots(shown, tmp_path):
    one, tables = notebook.Notebook(2, tmp_path), {"=mine.csv": pd.DataFrame({"score": [1.0, -2, 3]}, TITLES)}
    one.table("titles", "title", lambda table: table, tables)
    one.figure("titles", plots.dots, tables)  # as mathematics, the third title would not parse
    assert "&lt;b&gt;Up" in shown[0]["text/html"] and "<b>" not in shown[0]["text/html"]
    sheet = tmp_path / "tables" / "02_titles.csv"
    assert "'=mine.csv,'=1+1,-2.0" in sheet.read_text()
    assert read_sheet(sheet).title.tolist() == TITLES
    assert (tmp_path / "figures" / "02_titles_mine-csv.png").read_bytes() == shown[1]["image/png"]


def test_a_step_that_cannot_apply_is_skipped_with_what_depends_on_it(shown, tmp_path):
    def halve(number):
        if number % 2:
            raise ru.NotApplicable("It is odd.")
        return number // 2

    one, numbers = notebook.Notebook(1, tmp_path), {"a": 3, "b": 4}
    assert one.each(lambda number, half: number + half, numbers, one.each(halve, numbers)) == {"b": 6}
    assert [output["text/plain"] for output in shown] == ["Skipped on a: It is odd."]


def test_only_netflix_may_be_missing(shown, tmp_path, monkeypatch):
    monkeypatch.setenv("RECUTILS_DATA", str(tmp_path))
    assert list(notebook.Notebook(3, tmp_path).load(["netflix", "ml-small"], "", {})) == ["ml-small"]
    assert read_sheet(tmp_path / "tables" / "03_data.csv").notes[0].startswith("Not run")
    with pytest.raises(ru.DataError, match="ml-smal'"):
        notebook.Notebook(3, tmp_path).load("ml-smal", "", {})
