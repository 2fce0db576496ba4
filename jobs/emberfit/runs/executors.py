"""The one place where an executor is chosen."""

from emberfit.execution.executor import Executor
from emberfit.execution.local import LocalExecutor
from emberfit.ingest.locations import needs_spark
from emberfit.spec.pipeline import Spec
from emberfit.workspace import Workspace


def choose_executor(workspace: Workspace, spec: Spec) -> Executor:
    """Spark if it is asked for, as DAGs do, or if an input needs it. Size plays no part."""
    if workspace.spark or any(map(needs_spark, spec.data.locations.values())):
        from emberfit.execution.spark.executor import SparkExecutor

        return SparkExecutor(workspace)
    return LocalExecutor(workspace)
