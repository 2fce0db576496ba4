"""The DAG file of `emberfit run --airflow`. Run as a program, it has Airflow run the DAG once."""

import gc
import os
import sys
from pathlib import Path

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from emberfit.devstack.single_run import CRASH_FILE, ERROR_FILE, RUN_FOLDER
from emberfit.errors import UserError
from emberfit.execution.services import end_with_parent
from emberfit.orchestration.factory import pipeline_dag
from emberfit.runs.run import Run
from emberfit.workspace import Workspace


def open_run(context: Context | None = None) -> Run:
    if context:
        sys.stdin.read()  # ends when Spark is ready
    return Run.open(Workspace.locate().with_spark(), os.environ[RUN_FOLDER])


def keep_fault(context: Context) -> None:
    home, error = Path(os.environ["AIRFLOW_HOME"]), context.get("exception")
    if isinstance(error, AirflowFailException | UserError):
        (home / ERROR_FILE).write_text(str(error))
    else:
        (home / CRASH_FILE).write_text(f"{context['task'].task_id} failed: {error!r}")


dag = pipeline_dag(open_run().spec, open_run)
for task in dag.tasks:
    task.retries = 0  # someone is waiting, and a rerun resumes
    task.on_failure_callback = [keep_fault]

if __name__ == "__main__":
    from airflow.utils.db import initdb

    end_with_parent()
    gc.set_threshold(100_000)  # Airflow builds its API from a great many long-lived objects
    initdb()
    dag.test()
