"""Choosing each row's subset and fold, and laying the rows out for the later stages."""
