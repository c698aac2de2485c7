"""The band that a signal normally stays in, learned from its hourly counts, and tests of it."""
