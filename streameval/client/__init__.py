"""Send predictions and labels from serving code to ``streameval watch http``."""

from streameval.client.api import Client

__all__ = ["Client"]
