"""Predictions and labels, joined by id on disk. docs/labels.md states the rules.

A batch passes `admission` into the `buffer`. `pairing` looks its ids up in the `store`, applies
the rules in `matching`, and records `verdicts`. `retention` ends waits as `progress` allows.
"""

from streameval.join.engine import Join
from streameval.join.joined import Joined

__all__ = ["Join", "Joined"]
