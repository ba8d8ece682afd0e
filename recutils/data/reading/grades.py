"""Letter grades as points."""

from collections.abc import Mapping

from recutils.errors import DataError

LETTERS = ("F", "D-", "D", "D+", "C-", "C", "C+", "B-", "B", "B+", "A-", "A")  # worth 1 to 12
POINTS = {letter: float(points) for points, letter in enumerate(LETTERS, 1)} | {"A+": 12.0}
# Withdrawn, pass, satisfactory, audit, no credit, incomplete and the like: on a transcript, but on no scale.
NO_POINTS = ("W", "WD", "WP", "P", "NP", "S", "U", "AU", "CR", "NC", "I", "INC", "IP", "NR", "TR")
_DASHES = str.maketrans("−–—‐‑", "-----", " ")


def spelling(grade: object) -> str:
    """A grade in a standard form: upper case, with plain hyphens and no spaces."""
    return str(grade).upper().translate(_DASHES)


def grade_points(own: Mapping[str, float | None] | None = None) -> dict[str, float | None]:
    """Points by `spelling`, or None for a mark that carries none.

    A map that gives any points replaces the letters, since two scales must never mix.
    """
    try:
        given = {spelling(grade): None if to is None else float(to) for grade, to in (own or {}).items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise DataError(
            f"grades= (--grades) must map each grade to a number or None, not {own!r}."
        ) from error
    letters = POINTS if all(points is None for points in given.values()) else {}
    return {**dict.fromkeys(NO_POINTS), **letters, **given}
