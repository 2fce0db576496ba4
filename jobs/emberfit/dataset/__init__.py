"""Stored rows: their one reader, their columns, and how they are split."""
