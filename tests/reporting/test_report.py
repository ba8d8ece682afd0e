import base64
import io

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from recutils.evaluation.intervals import ratio
from recutils.reporting.report import Section, write_report
from recutils.reporting.sheets import write_sheet
from recutils.reporting.tables import table_output
from recutils.studies.registry import Study

TITLES = ["<b>Up</b>", "=1+1", "$5 a Day, $9.99"]


def shown(data, *tags):
    outputs = [new_output("display_data", {"text/plain": "plain", **data})]
    return new_code_cell("show(result)", outputs=outputs, metadata={"tags": list(tags)})


@pytest.fixture
def report(tmp_path, claims):
    """Write a report on two small notebooks, for a data set's name or a file's."""

    def write(label, kind="finding"):
        data = label if label == "ml-small" else str(tmp_path / label)
        figure, png = Figure(figsize=(12, 3)), io.BytesIO()
        figure.subplots().plot([1, 3, 2])
        figure.savefig(png)
        wide = pd.DataFrame({f"measure {n}": [ratio(range(9), range(9))] * 3 for n in range(8)}, TITLES)
        streams = [
            new_output("stream", name="stdout", text=f"read {data}"),
            new_output("stream", name="stderr", text=f"{tmp_path}/module.py: a warning"),
        ]
        first = [
            new_markdown_cell("# First study\n\n## Method\n\nWith $k$:\n\n$$\\frac{a_{ui}}{b} < 1$$"),
            new_markdown_cell("The source used Star Wars.", metadata={"tags": ["source"]}),
            new_code_cell(f"out = '{tmp_path}'", metadata={"tags": ["injected-parameters"]}),
            new_code_cell("read()", outputs=streams),
            shown({"image/png": base64.b64encode(png.getvalue()).decode(), "text/plain": "It peaks at 3."}),
            shown(table_output(wide, "A wide table.")),
        ]
        summary = [new_markdown_cell("# Summary"), shown({"text/plain": "scoreboard"}, "notebook-only")]
        sections = []
        for name, cells, finding in [
            ("01_first", first, "The RMSE is low."),
            ("06_summary", summary, "Use EASE, whose RMSE is lower."),
        ]:
            nbformat.write(new_notebook(cells=cells), tmp_path / f"{name}.ipynb")
            tables = {
                "data": {
                    "ratings": 1200,
                    "users": 30,
                    "items": 40,
                    "sha256": "c0ffee",
                    "notes": "<u>blank</u>",
                },
                "findings": {"part": "all", "kind": kind, "text": finding},
            }
            if name == "01_first" and label == "ml-small":
                result = {"ours": 0.2, "low": 0.1, "high": 0.3, "verdict": "reproduced", "reason": ""}
                tables["claims"] = {"key": "order", "judged on": "ml-100k", **result}
            for table, row in tables.items():
                write_sheet(
                    pd.DataFrame([{"data": label, **row}]), tmp_path / f"tables/{name[:2]}_{table}.csv"
                )
            parameters = {"seed": 7, "data": data, "reading": {}, "grids": [2, 5]}
            sections.append(Section(Study(name, name[3:]), {f"{name}.ipynb": parameters}, "2027-01-01"))
        write_report(tmp_path / "index.html", sections, [data], "default", {"numpy": "2.0"})
        return tmp_path / "index.html"

    return write


def body(path):
    return path.read_text("utf-8").partition("<main>")[2]


def test_on_a_users_file_the_advice_comes_first_and_nothing_of_the_source_shows(report, tmp_path):
    text = body(report("<i>mine.csv"))
    parts = ["Use EASE", "RMSE is the typical", "RMSE is low.", "<mfrac>", "c0ffee", "grids: 2, 5", "numpy"]
    assert sorted(parts, key=text.index) == parts
    assert text.count("RMSE is the typical") == 1
    assert "read &lt;i&gt;mine.csv" in text
    for absent in ("Star Wars", "A beats B", "ml-100k", "scoreboard", "{}", str(tmp_path)):
        assert absent not in text


def test_on_bundled_data_the_papers_verdict_leads(report):
    text = body(report("ml-small"))
    parts = [
        "not reproduced",
        "A beats B.",
        "in place of a private set",
        "Second look on ml-small: reproduced",
    ]
    assert sorted([*parts, "<details>", "F1 is as"], key=text.index) == [*parts, "<details>", "F1 is as"]
    assert "Star Wars" in text


def test_in_a_browser_it_is_offline_and_keeps_text_as_text(page, report):
    path, requests = report("<i>mine.csv"), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.get_by_alt_text("It peaks at 3.").evaluate("image => image.naturalWidth") == 1200
    top, bottom = (part.bounding_box()["y"] for part in page.locator("mfrac > *").all())
    assert top < bottom
    for text in [*TITLES, "<i>mine.csv", "<u>blank</u>"]:
        assert text in page.inner_text("body")
    assert page.locator("td b, th b, i, u").count() == 0
    assert "show(result)" not in page.inner_text("body")
    page.locator("summary").last.click()
    assert "show(result)" in page.inner_text("body")


def test_nothing_is_lost_on_paper_or_on_a_phone(report, check_layout):
    check_layout(report("ml-small"))


def test_a_study_that_cannot_apply_gives_its_reason_and_not_its_pages(report):
    text = body(report("mine.csv", kind="skipped"))
    assert "RMSE is low." in text and "does not apply" in text
    assert "A wide table." not in text
