"""The rows of a query on PostgreSQL or SQLite, handed on as JSON Lines."""
