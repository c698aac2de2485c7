"""Sources, formats and the monitor joined up: to the end for a report, or live with state."""
