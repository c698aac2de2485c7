"""Serving platforms' and container runtimes' logs, turned into flat JSON Lines."""

from streameval.formats.platforms.unwrapper import Unwrapper

__all__ = ["Unwrapper"]
