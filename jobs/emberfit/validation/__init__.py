"""Checks on ingested rows."""
