"""Delimited files, read by a compiled splitter, and JSON, Parquet and in-memory tables, read through DuckDB."""
