"""Kernel density and kernel regression from per-cell power sums."""
