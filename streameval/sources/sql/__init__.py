"""The rows of a query on PostgreSQL or SQLite."""
