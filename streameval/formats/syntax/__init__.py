"""CSV, JSON and Parquet to tables of records."""
