"""What changed between the baseline and the rows of an incident."""
