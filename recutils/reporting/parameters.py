"""A notebook's parameters, which its cell tagged "parameters" declares."""

import ast
import itertools

from IPython import get_ipython


def assignments(source: str) -> dict[str, ast.expr]:
    """The names that a cell assigns to, each with its expression."""
    lines = [line for line in ast.parse(source).body if isinstance(line, ast.Assign)]
    return {ast.unparse(line.targets[0]): line.value for line in lines}


def refuse_unknown_parameters() -> None:
    """papermill only warns of a misspelt parameter. It runs them in a cell right after the declared ones."""
    cells = getattr(get_ipython(), "user_ns", {}).get("In", [])
    for declared, injected in itertools.pairwise(cells):
        if injected.startswith("# Parameters\n"):
            known = assignments(declared).keys()
            if unknown := assignments(injected).keys() - known:
                raise ValueError(f"There is no parameter {min(unknown)!r}, only {', '.join(sorted(known))}.")
