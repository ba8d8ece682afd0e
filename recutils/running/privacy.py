"""Take the user's folders out of an executed notebook, so that it can be shared."""

import html
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from markupsafe import escape
from nbformat import NotebookNode

from recutils import bundle

_BINARY_OUTPUTS = {"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}


def hide_folders(notebook: NotebookNode) -> None:
    """Leave only the names of files in papermill's metadata, the injected parameters and the outputs.

    Paths are recognised by the folders that a run has to do with: those of its parameters and its notebook,
    the current, home, data and temporary folders, the installation, and every folder above these.
    """
    pattern = _pattern([*_folders_in(notebook.metadata.papermill), *_usual_folders()])
    notebook.metadata = _without_folders(notebook.metadata, pattern)
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.source = _without_folders(cell.source, pattern)
        if "outputs" in cell:
            cell.outputs = _without_folders(cell.outputs, pattern)


def _folders_in(value: Any) -> Iterator[Path]:
    """The folder of each absolute path in a value, at any depth."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for part in value:
            yield from _folders_in(part)
    elif isinstance(value, str) and os.path.isabs(value):
        yield Path(value).parent


def _usual_folders() -> list[Path]:
    data = os.environ.get("RECUTILS_DATA", ".")
    names = [".", "~", data, tempfile.gettempdir(), sys.prefix, sys.base_prefix, str(bundle.ROOT)]
    return [Path(os.path.abspath(os.path.expanduser(name))) for name in names]


def _pattern(folders: Iterable[Path]) -> re.Pattern[str]:
    """Matches the folders of a path that starts in one of these, as plain text, a literal or HTML."""
    spellings = set()
    for folder in folders:
        real = Path(os.path.realpath(folder))
        for path in (folder, *folder.parents, real, *real.parents):
            if path.name:  # the root would match any slash
                text = str(path)
                spellings |= {text, path.as_posix(), repr(text)[1:-1], html.escape(text), str(escape(text))}
    longest_first = sorted(spellings, key=len, reverse=True)
    start = r"(?<![\w.<])"  # not within a word, a web address or a closing tag
    known = "|".join(map(re.escape, longest_first))
    subfolders = r"""(?P<subfolders>[/\\]+(?:[^\s/\\'"<>,:]+[/\\]+)*)"""
    return re.compile(rf"{start}(?:{known})(?:{subfolders}|(?![\w-]|\.\w))")


def _without_folders(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        # A folder with no file after it becomes a dot, since its name may be the user's own.
        return pattern.sub(lambda match: "" if match["subfolders"] else ".", value)
    if isinstance(value, list | tuple):
        return [_without_folders(part, pattern) for part in value]
    if isinstance(value, dict):
        return NotebookNode(
            (key, part if key in _BINARY_OUTPUTS else _without_folders(part, pattern))
            for key, part in value.items()
        )
    return value
