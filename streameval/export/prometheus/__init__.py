"""The Prometheus exporter. docs/prometheus.md lists its series."""

from streameval.export.prometheus.collecting import CONTENT_TYPE, Collector, exposition, families
from streameval.export.prometheus.scrapes import Scrapes

__all__ = ["CONTENT_TYPE", "Collector", "Scrapes", "exposition", "families"]
