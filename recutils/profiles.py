"""Notebook parameters that each profile overrides, by study. The default profile is the notebooks' own."""

from typing import Any

PROFILES: dict[str, dict[int, dict[str, Any]]] = {
    "default": {},
    "paper": {
        1: {"data": ["ml-100k", "book-crossing", "lastfm", "epinions"], "audit_seeds": 10},
        2: {"data": ["ml-1m", "netflix"]},
        3: {"data": ["ml-1m", "netflix"], "probes": 5},
        4: {"data": ["ml-100k", "oulad", "netflix"]},
        5: {"data": ["ml-100k"]},
        6: {"data": ["ml-100k", "ml-1m"]},
    },
}
