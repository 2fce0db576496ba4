"""One spark-submit per task, for clusters with no Spark Connect server."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Context

from emberfit.errors import UserError
from emberfit.execution.spark.settings import extra_jars
from emberfit.orchestration.operators import StageOperator, connection

if TYPE_CHECKING:
    from emberfit.runs.run import Run

_APPLICATION = Path(__file__).with_name("submitted.py")


class SubmitStageOperator(StageOperator, SparkSubmitOperator):  # type: ignore[misc]
    def __init__(self, *, conn_id: str, **options: Any) -> None:
        super().__init__(conn_id=conn_id, application=str(_APPLICATION), durable=False, **options)
        self.spark_connection = conn_id

    def work(self, run: Run, context: Context) -> None:
        from emberfit.stages.runner import user_error

        connection(self.spark_connection)  # without one, the provider would try YARN
        self.name = f"emberfit {run.spec.name} {self.task_id}"
        workspace = run.workspace
        self.application_args = [str(workspace.home), workspace.runs, str(run.folder), self.task_id]
        if jars := extra_jars():
            self.jars, self.driver_class_path = ",".join(jars), ":".join(jars)
        SparkSubmitOperator.execute(self, context)
        run.folder.fs.invalidate_cache()
        if message := user_error(run, self.task_id):
            raise UserError(message)
        if not run.finished(self.task_id):
            raise RuntimeError(f"spark-submit ended, but {self.task_id} left no output.")
