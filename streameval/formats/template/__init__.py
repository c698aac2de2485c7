"""A fast parser for JSON lines that share one layout."""
