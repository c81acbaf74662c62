"""Label tables, whether they came as CSV or as Parquet."""
