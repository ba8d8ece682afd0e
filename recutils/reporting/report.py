"""Executed notebooks as one HTML page that needs no network and no scripts."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer


def _equation(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


_MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_equation, double_inline=True)
_INTERVAL = re.compile(r"\[-?[\d.]+, -?[\d.]+\]")  # kept on one line
_CODE = HtmlFormatter(style="friendly", cssclass="code", nobackground=True)


def write_report(path: Path, parameters: dict[str, dict[str, Any]], private: list[str], **facts: Any) -> None:
    """Report on the notebooks beside `path` that `parameters` names. `private` paths show as names alone."""
    studies = [_study(path.parent, stem, values) for stem, values in parameters.items()]
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["literal"] = _literal
    page = templates.get_template("report.html").render(
        studies=studies,
        findings=[block for study in studies for block in study["blocks"] if block["finding"]],
        data=list({tuple(row.items()): row for study in studies for row in study["data"]}.values()),
        code_style=Markup(_CODE.get_style_defs(".code")),
        **facts,
    )
    for name in sorted(filter(os.path.isabs, private), key=len, reverse=True):
        page = page.replace(name, escape(Path(name).name)).replace(escape(name), escape(Path(name).name))
    path.write_text(page, "utf-8")


def _study(folder: Path, stem: str, parameters: dict[str, Any]) -> dict[str, Any]:
    cells = nbformat.read(folder / f"{stem}.ipynb", 4).cells
    title = stem
    if cells[0].cell_type == "markdown" and cells[0].source.startswith("# "):
        title, _, cells[0].source = cells[0].source[2:].partition("\n")
    return {
        "stem": stem,
        "title": Markup(_MARKDOWN.renderInline(title)),
        "blocks": [block for cell in cells for block in _blocks(cell)],
        "parameters": parameters,
        "data": _table(folder / "tables" / f"{stem[:2]}_data.csv"),
        "verdicts": Counter(row["verdict"] for row in _table(folder / "tables" / f"{stem[:2]}_claims.csv")),
    }


def _blocks(cell: Any) -> Iterator[dict[str, Any]]:
    tags = set(cell.metadata.get("tags", []))
    marks = {"finding": "findings" in tags, "recorded": "recorded" in tags}
    if cell.cell_type == "markdown":
        yield {"kind": "prose", "content": _prose(cell.source), **marks}
    elif cell.cell_type == "code" and not tags & {"parameters", "injected-parameters"}:
        code = Markup(highlight(cell.source, PythonLexer(), _CODE))
        yield {"kind": "code", "content": code, **marks, "finding": False}
        for output in cell.outputs:
            data = output.get("data", {})
            if "image/png" in data:
                size = output.metadata.get("image/png", {})
                image = {"alt": data.get("text/plain", ""), "width": size.get("width")}
                yield {"kind": "figure", "content": "".join(data["image/png"].split()), **image, **marks}
            elif "text/html" in data:
                html = _INTERVAL.sub(r'<span class="interval">\g<0></span>', data["text/html"])
                yield {"kind": "html", "content": Markup(html), **marks}
            elif "text/plain" in data or output.get("name") == "stdout":  # warnings hold machine paths
                yield {"kind": "text", "content": data.get("text/plain", output.get("text")), **marks}


def _prose(source: str) -> Markup:
    tokens = _MARKDOWN.parse(source)
    for token in tokens:
        if token.type.startswith("heading_"):  # a notebook is one section of the page
            token.tag = f"h{min(6, int(token.tag[1]) + 1)}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _table(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _literal(value: Any) -> str:
    """A parameter as Python, with files by name alone."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(Path(value).name if isinstance(value, str) and os.path.isabs(value) else value)
