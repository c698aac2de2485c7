"""Renderings of a snapshot: Prometheus series and terminal tables."""
