"""From users' files and tables to typed Parquet."""
