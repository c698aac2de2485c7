"""The Prometheus exporter. docs/prometheus.md lists its series."""

from streameval.export.prometheus.collecting import Collector, families
from streameval.export.prometheus.scrapes import Scrapes

__all__ = ["Collector", "Scrapes", "families"]
