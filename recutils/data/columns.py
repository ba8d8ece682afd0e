"""Which column is which, by the names that people give them."""

import re
from collections.abc import Callable

from recutils.data.tables import Table
from recutils.errors import DataError

Column = str | int  # a name, or a column number counted from 1

_USERS = "user|student|customer|cust|reviewer|rater|reader|member|learner|pupil|person|client|viewer|visitor"
_ITEMS = (
    "item|movie|film|book|course|module|assessment|product|artist|song|track|album|game|anime|joke|recipe|"
    "business|restaurant"
)
_ID = "(id|code|number|num|no|nr|key)"
# For each role (what a column holds), patterns for its name, the most certain first.
# If two columns match the first pattern that any column matches, the user must choose.
_NAMES = {
    "user": [f"(id)?({_USERS}){_ID}?", f"({_USERS})name|uid|sid"],
    "item": [
        f"(id)?({_ITEMS}){_ID}?|isbn(10|13)?|asin|sku",
        f"(subject|class|session|section){_ID}?",
        f"({_ITEMS})?title|({_ITEMS})name|iid",  # iid is as often an instructor
    ],
    "rating": [
        f"({_ITEMS}|user|my|review|star|letter|final|overall)?(ratings?|grade|score|mark)|stars?|overall|points",
        "gradepoints?|marks|grades|rate|weight|value|plays|playcount",
    ],
    "timestamp": [
        "timestamp|datetime|unix(review)?time|ts",
        "(rating|review|grade|exam)?date(rated|submitted|graded)?|(rated|created|reviewed|graded)(at|on)",
        "(review)?time",
    ],
    "title": [f"({_ITEMS})?title", f"({_ITEMS})?name"],
    "year": ["(release|publication)?year(of(publication|release)|published)?"],
    "genres": ["genres?"],
}


def plain(name: object) -> str:
    """A column's name in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def _bare(name: str) -> str:
    """Without a remark in brackets, as in "Rating (1-5)"."""
    return plain(re.sub(r"\(.*\)|\[.*\]", "", name))


def recogniser(*chosen: Column | list[Column] | None) -> Callable[[str], bool]:
    """A test of whether a cell names a column: by a usual name, or by one that the user chose."""
    given = [name for names in chosen for name in (names if isinstance(names, list) else [names])]
    own = {"id", *(plain(name) for name in given if name and not str(name).isdecimal())} - {""}
    pattern = "|".join(pattern for patterns in _NAMES.values() for pattern in patterns)
    return lambda cell: plain(cell) in own or bool(re.fullmatch(pattern, _bare(cell)))


def _listed(table: Table) -> str:
    if not table.header:
        return f"It has {table.cells.shape[1]} columns and no header, so give a number from 1."
    return f"Its columns are {', '.join(map(repr, filter(None, table.header[:30])))}."


def named(table: Table, role: str, name: Column) -> int:
    """The column that the user chose for a role."""
    found: list[int] = []
    for spelt in (str, plain) if isinstance(name, str) else ():
        if len(found := [at for at, own in enumerate(table.header) if spelt(own) == spelt(name)]) == 1:
            return found[0]
    if str(name).isdecimal() and 1 <= int(name) <= table.cells.shape[1]:
        return int(name) - 1
    fault = "more than one column" if found else "no column"
    raise DataError(f"{table.name} has {fault} {name!r}, which {table.option(role)} names. {_listed(table)}")


def usual(table: Table, role: str, taken: list[int]) -> int | None:
    """The one column with a usual name for a role, if there is one."""
    names = {at: _bare(name) for at, name in enumerate(table.header) if at not in taken}
    tiers = [[at for at, name in names.items() if re.fullmatch(pattern, name)] for pattern in _NAMES[role]]
    best = next(filter(None, tiers), [])
    with_ids = {re.sub(f"^id|{_ID}$", "", names[at]) for at in best if re.search(f"^id|{_ID}$", names[at])}
    best = [at for at in best if names[at] not in with_ids]  # "course id" rather than "course"
    if len(best) > 1 and role in ("user", "item", "rating", "timestamp"):
        rivals = " or ".join(f"{table.header[at]!r} (column {at + 1})" for at in best)
        raise DataError(f"In {table.name} the {role} could be {rivals}. Choose with {table.option(role)}.")
    if others := [repr(table.header[at]) for tier in tiers for at in tier if at != best[0]]:
        table.notes.append(
            f"To take the {role} from {' or '.join(others)} instead, use {table.option(role)}."
        )
    return best[0] if best else None


def not_found(table: Table, role: str) -> DataError:
    """The error for a role whose column cannot be found. It lists the columns and the option to use."""
    other = f" If that line is not a header, use {table.option('header', 0)}." if table.header else ""
    return DataError(
        f"Cannot tell which column of {table.name} holds the {role}. Choose it with {table.option(role)}. "
        f"{_listed(table)}{other}"
    )
