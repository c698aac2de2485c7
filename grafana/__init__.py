"""The source of dashboards/*.json. Run ``python -m grafana`` after changing it."""
