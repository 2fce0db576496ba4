"""Kernel density and kernel regression from the moments of narrow bins."""
