"""Regression and kernel estimation as scheduled, validated Spark pipelines."""
