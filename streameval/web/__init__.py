"""Everything served over HTTP: metrics, results, pushes and the page."""
