"""Faults of the engine rather than of the spec or the data."""

from emberfit.errors import UserError


class EngineError(UserError):
    """Spark cannot be reached. That may pass, so Airflow retries the task."""
