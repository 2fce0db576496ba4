"""Choosing each row's side and fold, and laying the rows out for the later stages."""
