"""Compiled loops and hand-written linear algebra. They are for speed; their callers state the methods."""
