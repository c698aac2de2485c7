"""Where bytes come from. Every source follows `streameval.sources.base.Source`."""
