"""Running one spec as its real DAG, under an Airflow that lasts for that run alone."""

import logging
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from emberfit.devstack.environment import airflow_environment, needs_own_server
from emberfit.errors import UserError
from emberfit.execution.services import Service, python_module, stop
from emberfit.execution.spark.server import ConnectServer
from emberfit.runs.run import Run
from emberfit.spec.pipeline import Spec, Trigger
from emberfit.stages.order import tasks
from emberfit.stages.runner import log_finished
from emberfit.stages.start import held_run
from emberfit.workspace import Workspace

log = logging.getLogger(__name__)

RUN_FOLDER = "EMBERFIT_SINGLE_RUN"
ERROR_FILE, CRASH_FILE = "user_error.txt", "crash.txt"
"""In Airflow's home: why a task failed, if the user can mend that and if not."""

_DAG_FILE = Path(__file__).parents[1] / "orchestration" / "single_run_dag.py"


def run_under_airflow(workspace: Workspace, spec: Spec, trigger: Trigger) -> Run:
    with held_run(workspace, spec, trigger) as run, TemporaryDirectory(prefix="emberfit-") as temp:
        folder = Path(temp)
        airflow = Service("airflow", folder, workspace.logs / f"airflow-{run.folder.name}.log")
        server = ConnectServer(workspace, folder)
        try:
            _run_dag(run, airflow, server)
        finally:
            stop([airflow, server.service])
        if run.finished(tasks(run.spec)[-1]):  # though an alert may have failed that task
            return run
        if (folder / ERROR_FILE).exists():
            raise UserError((folder / ERROR_FILE).read_text())
        if (folder / CRASH_FILE).exists():
            raise RuntimeError(f"{(folder / CRASH_FILE).read_text()}\nLog: {airflow.log}")
        raise airflow.failure("did not finish the run")


def _run_dag(run: Run, airflow: Service, server: ConnectServer) -> None:
    workspace = run.workspace
    shared = not workspace.named_spark and ConnectServer(workspace).url
    if starts_spark := needs_own_server(workspace) and not shared:
        workspace = replace(workspace, spark=server.start())
    log.info("Starting Airflow%s. Log: %s", " and Spark" if starts_spark else "", airflow.log)
    environment = airflow_environment(workspace, airflow.folder, _DAG_FILE)
    process = airflow.start(
        python_module("emberfit.orchestration.single_run_dag"),
        environment | {RUN_FOLDER: str(run.folder)},
        detach=False,
    )
    if starts_spark:
        server.wait()
    assert process.stdin
    process.stdin.close()  # Airflow has set up its database meanwhile; now its tasks may begin
    _follow(run, process)


def _follow(run: Run, process: subprocess.Popen[bytes]) -> None:
    """Show each task as it finishes."""
    waiting, ended = tasks(run.spec), False
    while not ended:
        time.sleep(0.2)
        ended = process.poll() is not None
        run.folder.fs.invalidate_cache()
        for task in list(filter(run.finished, waiting)):
            waiting.remove(task)
            log_finished(run, task)
