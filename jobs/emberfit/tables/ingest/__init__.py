"""From a spec's inputs to typed Parquet: open, scan, refuse and summarise."""
