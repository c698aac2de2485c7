"""Drift alerts: a drop must be outside what is normal for the model. See docs/drift.md."""

from streameval.drift.model import Drift

__all__ = ["Drift"]
