"""Baselines, the tests that compare new rows with them, and incidents."""
