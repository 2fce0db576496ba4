"""Regression trees: how they are stored, and how one task grows the tree that MLlib would."""
