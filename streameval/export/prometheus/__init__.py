"""The Prometheus exporter. docs/reference.md lists its series."""

from streameval.export.prometheus.collector import Collector, families, samples_of
from streameval.export.prometheus.exposition import Exposition
from streameval.export.prometheus.scrape_cache import Scrapes

__all__ = ["Collector", "Exposition", "Scrapes", "families", "samples_of"]
