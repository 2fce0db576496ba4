"""Columns that other tables add to the rows: attributes, and summaries of logs."""
