"""Drift alerts: a drop must be both real and larger than the tolerance. See docs/drift.md."""

from streameval.drift.model import Drift

__all__ = ["Drift"]
