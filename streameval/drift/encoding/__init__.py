"""Rows as narrow coded columns, and the recent ones that explanations read."""
