"""Compiled loops. They exist for speed alone; the mathematics is stated in `recutils.models`."""
