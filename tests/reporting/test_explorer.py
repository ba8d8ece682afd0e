import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import recutils as ru
from recutils import bundle

pytest.importorskip("ipywidgets")

from recutils.reporting.explorer import Explorer


@pytest.fixture
def explorer(planted):
    films = planted.item_attributes.copy()
    films.loc["i00", "title"] = "<b>Up</b>"
    return Explorer(planted.with_items(films), {"Items": ru.ItemKNN(), "Content": ru.ContentBased()})


def rate(explorer, words):
    explorer.search.value = words
    explorer.rate.click()


def test_lists_follow_the_ratings_and_the_constraints(explorer):
    rate(explorer, "<B>up")
    assert explorer.rated == {"i00": 5}
    best = explorer.fitted["Content"].recommend_new({"i00": 5}, 1)["item"][0]
    assert explorer.titles[best] in explorer.lists["Content"].value
    assert "genres: Comedy" in explorer.lists["Content"].value
    explorer.genre.value = "Drama"
    assert "genres: Comedy" not in explorer.lists["Content"].value
    explorer.mine.children[0].click()
    assert "Rate a film" in explorer.lists["Content"].value


def test_titles_stay_text(explorer):
    rate(explorer, "up")
    assert "like &lt;b&gt;Up&lt;/b&gt;" in explorer.lists["Items"].value


def test_a_search_without_a_match_cannot_be_rated(explorer):
    explorer.search.value = "[no such film"
    assert explorer.rate.disabled


@pytest.fixture
def lab(page, tmp_path):
    """The notebook's address in a JupyterLab on loopback that ignores the user's own settings."""
    pytest.importorskip("jupyterlab")
    shutil.copy(bundle.NOTEBOOKS / "explore.ipynb", tmp_path)
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / f".{kind}") for kind in ("CONFIG", "DATA", "RUNTIME")}
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with subprocess.Popen([*command, *offline], cwd=tmp_path, env=os.environ | folders) as server:
        try:
            for _ in range(600):
                if server.poll() is not None or any(tmp_path.glob(".RUNTIME/jpserver-*-open.html")):
                    break
                time.sleep(0.1)
            (file,) = tmp_path.glob(".RUNTIME/jpserver-*.json")
            about = json.loads(file.read_text())
            yield f"{about['url']}lab/tree/explore.ipynb?token={about['token']}"
        finally:
            server.terminate()


def test_the_notebook_in_jupyterlab(page, lab, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    page.set_default_timeout(120_000)
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    for words, title in [("the matrix", "Matrix, The"), ("toy story", "Toy Story"), ("fargo", "Fargo")]:
        page.get_by_placeholder("Search by title").fill(words)
        expect(page.locator(".widget-select option").first).to_contain_text(title)
        page.get_by_role("button", name="Rate", exact=True).click()
        expect(page.get_by_role("button", name=title)).to_be_visible()

    lists = page.locator(".widget-html")
    expect(lists.locator("li")).to_have_count(15)
    for place, reason in enumerate(["like ", "genres: ", "required "]):
        expect(lists.nth(place)).to_contain_text(reason)
    assert len({lists.nth(place).bounding_box()["y"] for place in range(3)}) == 1  # side by side
    lists.first.scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "explore.png")

    page.get_by_label("Genre").select_option("IMAX")
    page.locator(".widget-readout").last.fill("1920 - 1930")
    page.keyboard.press("Enter")
    expect(lists.first).to_contain_text("No item meets every constraint. Relax")
