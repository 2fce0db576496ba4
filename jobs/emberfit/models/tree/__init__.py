"""Regression trees: how they are stored, and how one task grows one by MLlib's rules."""
