"""An executed notebook as blocks of HTML."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer


def _equation(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


_MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_equation, double_inline=True)
_CODE = HtmlFormatter(style="friendly", cssclass="code", nobackground=True)
CODE_STYLE = Markup(_CODE.get_style_defs(".code"))


class Block(NamedTuple):
    """`kind` is prose, code, figure, html or text. Only a figure has `alt` and `width`."""

    kind: str
    content: str
    alt: str = ""
    width: int | None = None


def notebook_blocks(path: Path, left_out: set[str]) -> list[Block]:
    """A notebook without its title, its parameters, and the cells that have any of the tags `left_out`."""
    cells = nbformat.read(path, 4).cells
    if cells[0].cell_type == "markdown" and cells[0].source.startswith("# "):
        cells[0].source = cells[0].source.partition("\n")[2]
    left_out = left_out | {"parameters", "injected-parameters"}
    kept = [cell for cell in cells if not left_out & set(cell.metadata.get("tags", []))]
    blocks, latest = [], None
    for block in (block for cell in kept for block in _blocks(cell)):
        if block != latest:  # several cells in a row may be skipped for one reason
            blocks.append(block)
        if block.kind != "code":
            latest = block
    return blocks


def _blocks(cell: Any) -> Iterator[Block]:
    if cell.cell_type == "markdown":
        yield Block("prose", _prose(cell.source))
    elif cell.cell_type == "code":
        yield Block("code", Markup(highlight(cell.source, PythonLexer(), _CODE)))
        for output in cell.outputs:
            data = output.get("data", {})
            if "image/png" in data:
                width = output.metadata.get("image/png", {}).get("width")
                yield Block("figure", "".join(data["image/png"].split()), data.get("text/plain", ""), width)
            elif "text/html" in data:
                yield Block("html", Markup(data["text/html"]))
            elif "text/plain" in data:
                yield Block("text", data["text/plain"])
            elif output.get("name") == "stdout":  # not stderr, whose warnings hold the machine's paths
                yield Block("text", output["text"])


def _prose(source: str) -> Markup:
    tokens = _MARKDOWN.parse(source)
    for token in tokens:
        if token.type.startswith("heading_"):  # a notebook is one section of the page
            token.tag = f"h{min(6, int(token.tag[1]) + 1)}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
