"""Predictions and labels, joined by id on disk. docs/labels.md states the rules.

A batch passes `validation` into the `input_buffer`. A `step` looks its ids up in the `store`,
applies the rules in `matching`, and records each prediction's label in `outcomes`.
`retention` ends waits as the `watermarks` advance, and drops rows at the disk budget.
"""

from streameval.join.engine import Join
from streameval.join.joined import Joined

__all__ = ["Join", "Joined"]
