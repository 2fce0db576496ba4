"""An Airflow DAG for each scoring spec in include/pipelines.

ingest → validate → score → drift → report

A new champion starts a run, and so do the spec's own assets and cron schedule.
"""

from pathlib import Path

from emberfit.orchestration.factory import pipeline_dags

pipeline_dags(Path(__file__).parents[1] / "include" / "pipelines", "scoring")
