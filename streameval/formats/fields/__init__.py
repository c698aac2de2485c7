"""Choosing the field for each role, and reading those fields into a batch."""
