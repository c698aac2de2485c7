"""What changed between the baseline and the rows of an incident.

An explanation takes the slice that most clearly fell over 1.5 times as far as the other rows,
leaves its rows out, and repeats. A slice that only overlaps with a broken one is therefore not
named.
"""
