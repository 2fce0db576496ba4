"""An Airflow DAG for each density or smoothing spec in include/pipelines.

ingest → validate → density | smooth → report → check
"""

from pathlib import Path

from emberfit.orchestration.factory import pipeline_dags

pipeline_dags(Path(__file__).parents[1] / "include" / "pipelines", "density", "smooth")
