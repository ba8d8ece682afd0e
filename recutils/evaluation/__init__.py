"""Metrics, intervals, comparing and tuning. Nothing here knows of any study."""
