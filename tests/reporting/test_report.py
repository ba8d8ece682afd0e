import base64
import io

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from recutils.reporting.report import write_report

TITLES = ["<b>Up</b>", "=1+1", "$5 a Day, $9.99"]


def shown(data, *tags):
    outputs = [new_output("display_data", {"text/plain": "plain", **data})]
    return new_code_cell("show(result)", outputs=outputs, metadata={"tags": list(tags)})


@pytest.fixture
def report(tmp_path):
    file = str(tmp_path / "<i>mine.csv")
    figure, png = Figure(figsize=(12, 3)), io.BytesIO()
    figure.subplots().plot([1, 3, 2])
    figure.savefig(png)
    wide = pd.DataFrame({"title": TITLES, **{f"measure_{n}": 0.1234 for n in range(12)}})
    streams = [
        new_output("stream", name="stdout", text=f"read {file}"),
        new_output("stream", name="stderr", text=f"{tmp_path}/module.py: a warning"),
    ]
    notebooks = {
        "01_first": [
            new_markdown_cell("# First study\n\n## Method\n\nWith $k$:\n\n$$\\frac{a_{ui}}{b} < 1$$"),
            new_code_cell(f"out = '{tmp_path}'", metadata={"tags": ["injected-parameters"]}),
            new_code_cell("read()", outputs=streams),
            shown({"image/png": base64.b64encode(png.getvalue()).decode()}),
            shown({"text/html": wide.to_html()}, "recorded"),
            shown({"text/plain": TITLES[0]}),
        ],
        "06_summary": [new_markdown_cell("# Summary"), shown({"text/html": "<p>Use EASE.</p>"}, "findings")],
    }
    for stem, cells in notebooks.items():
        nbformat.write(new_notebook(cells=cells), tmp_path / f"{stem}.ipynb")
    (tmp_path / "tables").mkdir()
    rows = [["<i>mine.csv", 1200, 30, 40, "c0ffee" * 10, "<u>blank</u>"], ["netflix", *[None] * 4, "not run"]]
    columns = ["data", "ratings", "users", "items", "sha256", "notes"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "tables/01_data.csv", index=False)
    write_report(
        tmp_path / "index.html",
        {stem: {"seed": 7, "data": [file]} for stem in notebooks},
        private=[file],
        profile="default",
        versions={"numpy": "2.0"},
        times=dict.fromkeys(notebooks, "2027-01-01 00:00 UTC"),
        left_out=[],
    )
    return tmp_path / "index.html"


def test_findings_come_first_and_the_record_last(report):
    text = report.read_text("utf-8").partition("<main>")[2]
    parts = ["Use EASE.", "First study", "<mfrac>", "1,200 ratings", "c0ffee", "seed = 7", "numpy"]
    assert sorted(parts, key=text.index) == parts


def test_no_path_of_the_machine_shows(report):
    text = report.read_text("utf-8")
    assert str(report.parent) not in text
    assert "read &lt;i&gt;mine.csv" in text


def test_in_a_browser_it_is_offline_legible_and_keeps_text_as_text(page, report):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert page.locator("img").evaluate("image => image.naturalWidth") == 1200
    top, bottom = (part.bounding_box()["y"] for part in page.locator("mfrac > *").all())
    assert top < bottom
    for text in [*TITLES, "<i>mine.csv", "<u>blank</u>", "not run"]:
        assert text in page.inner_text("body")
    assert page.locator("b, i, u").count() == 0
    assert "show(result)" not in page.inner_text("body")
    page.locator("summary").last.click()
    assert "show(result)" in page.inner_text("body")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
