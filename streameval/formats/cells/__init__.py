"""Arrow columns of cells, and their conversion to names, numbers, ids and times."""
