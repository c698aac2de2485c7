"""The Prometheus exporter. docs/prometheus.md lists its series."""

from streameval.export.prometheus.collector import Collector, families
from streameval.export.prometheus.scrape_cache import Scrapes

__all__ = ["Collector", "Scrapes", "families"]
