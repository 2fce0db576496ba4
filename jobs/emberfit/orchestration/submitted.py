"""The application that spark-submit runs: one task of one run."""

import sys
from pathlib import Path

from emberfit.errors import UserError
from emberfit.execution.spark.session import SUBMITTED
from emberfit.runs.run import Run
from emberfit.stages.runner import run_task
from emberfit.workspace import Workspace


def main(home: str, runs: str, folder: str, task: str) -> None:
    run = Run.open(Workspace(Path(home), runs, SUBMITTED), folder)
    run.executor.on_spark().session  # noqa: B018 - YARN fails an application with no context
    try:
        run_task(run, task)
    except UserError as error:
        # The operator finds the user error in the run's folder. A failure would be retried.
        print(error, file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
