"""The docstrings, and the API page that is made from them."""

import ast
import importlib
import inspect
import runpy
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parent.parent
api = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/api.py")))


def fail_with(heading, names):
    if names:
        pytest.fail("\n  ".join([heading, *names]), pytrace=False)


def public_definitions(node):
    definitions = [child for child in node.body if isinstance(child, ast.FunctionDef | ast.ClassDef)]
    return [child for child in definitions if not child.name.startswith("_")]


def inherits_docstring(module, class_name, method):
    cls = getattr(importlib.import_module(module), class_name)
    return any(vars(base)[method].__doc__ for base in cls.__mro__ if method in vars(base))


def undocumented(path):
    # Reading the source sees through Numba's decorators, and past a dataclass's automatic docstring.
    module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for node in public_definitions(ast.parse(path.read_text("utf-8"))):
        if not ast.get_docstring(node):
            yield f"{module}.{node.name}"
        if isinstance(node, ast.ClassDef):
            for method in public_definitions(node):
                if not (ast.get_docstring(method) or inherits_docstring(module, node.name, method.name)):
                    yield f"{module}.{node.name}.{method.name}"


def on_the_page():
    for names in api.groups().values():
        for name, value in names.items():
            yield name, value
            if inspect.isclass(value):
                for member_name, member in api.members(value).items():
                    yield f"{name}.{member_name}", member


def returns_something(value):
    if inspect.isclass(value):
        return False
    nothing = (None, "None", Iterator[None], "Iterator[None]")  # the last two are context managers
    return inspect.signature(value).return_annotation not in nothing


def omissions(value):
    text = api.docstring(value)
    if not text:
        return ["a docstring"]
    if api.is_property(value):
        return []
    sections = dict(api.sections(text))
    described = {
        name.strip(" *")
        for label in ("Args", "Attributes")
        for names, _ in api.entries(sections.get(label, ""))
        for name in names.split(",")
    }
    missing = [parameter.name for parameter in api.parameters(value) if parameter.name not in described]
    if returns_something(value) and not ("Returns" in sections or "Yields" in sections):
        missing.append("Returns or Yields")
    return missing


def test_the_page_is_up_to_date():
    if api.PAGE.read_text("utf-8") != api.page():
        pytest.fail("docs/api.md is out of date. Run `make api`.", pytrace=False)


def test_every_public_name_has_a_docstring():
    names = [name for path in sorted(ROOT.glob("recutils/**/*.py")) for name in undocumented(path)]
    fail_with("These have no docstring:", names)


def test_names_on_the_page_describe_their_arguments_and_results():
    missing = {name: omissions(value) for name, value in on_the_page()}
    lines = [f"{name}: {', '.join(parts)}" for name, parts in missing.items() if parts]
    fail_with("These docstrings leave something out:", lines)


def test_a_docstring_becomes_markdown():
    text = """Predict a*b with `a*b`.

        r = a * b

        a = <p, q>

    Here a is a number.

    Args:
        size: How many,
            at most: 3.

    Returns:
        A score.

    Source:
        Somebody 2001, "A title:
            its subtitle".
    """
    assert list(api.markdown(inspect.cleandoc(text))) == [
        "Predict a\\*b with `a*b`.\n\n```text\nr = a * b\n\na = <p, q>\n```\n\nHere a is a number.",
        "**Arguments**",
        "- `size`: How many, at most: 3.",
        "**Returns:** A score.",
        '**Source:** Somebody 2001, "A title: its subtitle".',
    ]
