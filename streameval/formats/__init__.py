"""Bytes to batches: parse records, choose their fields, and account for every one."""

from streameval.formats.reader import Reader, absent_everywhere

__all__ = ["Reader", "absent_everywhere"]
