"""The `schedule` section: when Airflow runs the pipeline, and how patiently."""

from emberfit.spec.base import Section


class Schedule(Section):
    cron: str | None = None
