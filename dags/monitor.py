"""An Airflow DAG for each monitor spec in include/pipelines.

ingest → validate → monitor → report → check
                                     → alert, if the spec has `on_alert`

An alert fails `check`, and `alert` then updates the assets that start retraining.
"""

from pathlib import Path

from emberfit.orchestration.factory import pipeline_dags

pipeline_dags(Path(__file__).parents[1] / "include" / "pipelines", "monitor")
