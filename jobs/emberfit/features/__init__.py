"""Transforms that turn rows into a numeric matrix, fitted on training rows."""
