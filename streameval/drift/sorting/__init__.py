"""An external sort that puts a report's rows in order of time."""
