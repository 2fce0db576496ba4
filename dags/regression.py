"""An Airflow DAG for each regression spec in include/pipelines.

ingest → validate → split → features → rank → train, a task per family
       → select → evaluate → refit → register → report

`register` announces each new champion as an asset, which starts the model's scoring DAGs.
"""

from pathlib import Path

from emberfit.orchestration.factory import pipeline_dags

pipeline_dags(Path(__file__).parents[1] / "include" / "pipelines", "regression")
