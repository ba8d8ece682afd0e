"""Ratings: reading them, the named data sets, splits and simulation."""
