"""A run's report, under what has happened since: a task's failure, or another champion."""

from pathlib import Path

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse
from sqlalchemy import select
from upath import UPath

from emberfit.errors import UserError
from emberfit.orchestration.names import FAILURE_KEY, folder_name
from emberfit.orchestration.pages.responses import notice_page, respond
from emberfit.registry.models import ModelRegistry
from emberfit.report.notices import Notice, with_notices
from emberfit.results.regression import RegisterResult
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.spec.base import Name
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.regression import RegressionSpec
from emberfit.spec.scoring import ScoringSpec
from emberfit.stages.start import run_folder
from emberfit.workspace import Workspace

_FAILED = {"failed": ("bad", "failed"), "up_for_retry": ("warn", "failed, and will be tried again")}

router = APIRouter(dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))])


@router.get("/reports/{dag_id}/{run_id:path}")
def dag_run_report(dag_id: Name, run_id: str) -> HTMLResponse:
    absent = "This run has no report yet. Its `report` task writes one."
    return _report(dag_id, folder_name(run_id), _failures(dag_id, run_id), absent)


@router.get("/folders/{dag_id}/{folder}")
def folder_report(dag_id: Name, folder: Name) -> HTMLResponse:
    """Also for runs that Airflow did not start."""
    return _report(dag_id, folder, [], "This run's report is not among these run folders.")


def _report(dag_id: str, name: str, notices: list[Notice], absent: str) -> HTMLResponse:
    workspace = Workspace.locate()
    try:
        folder = run_folder(workspace, dag_id, name)
        page = _read(folder, "report.html")
    except UserError as error:  # which may be why the run failed
        page, absent = "", str(error)
    if not page:
        return notice_page(notices or [Notice("plain", absent)], 404)
    try:
        if (folder / MANIFEST).exists():
            notices += _champion_now(Run.open(workspace, folder))
    except UserError as error:
        notices.append(Notice("warn", "What has changed since this run is unknown.", str(error)))
    return respond(with_notices(page, notices))


def _failures(dag_id: str, run_id: str) -> list[Notice]:
    query = select(TaskInstance).filter_by(dag_id=dag_id, run_id=run_id)
    notices = []
    with create_session() as session:
        for task in session.scalars(query.where(TaskInstance.state.in_(_FAILED))):
            tone, verb = _FAILED[str(task.state)]
            cause = task.xcom_pull(task.task_id, key=FAILURE_KEY, session=session)
            unknown = "It left no message: it was killed, or marked as failed. See its log."
            notices.append(Notice(tone, f"The task `{task.task_id}` {verb}.", cause or unknown))
    return notices


def _champion_now(run: Run) -> list[Notice]:
    """Beside the version that the run trained, scored with or judged."""
    spec = run.spec
    if isinstance(spec, ScoringSpec | MonitorSpec):
        model, own, uri = spec.model, spec.version, spec.registry.uri
    elif isinstance(spec, RegressionSpec) and spec.registry.enabled and run.finished("register"):
        promotion = run.read(RegisterResult).registry
        model, own, uri = spec.name, promotion.version if promotion else None, spec.registry.uri
    else:
        return []
    champion = ModelRegistry(run.workspace, uri).champion(model)
    if champion and champion.number == own:
        return [Notice("good", f"This run's model, version {own}, is the champion now.")]
    now = f"The champion is now version {champion.number}" if champion else "There is no champion"
    return [Notice("plain", f"{now}. This run's model is version {own}.")]


def _read(folder: UPath, name: str) -> str:
    """The file's content; nothing if it is missing, or if a link leads out of the run's folder."""
    file = folder / name
    if folder.protocol in ("", "file"):
        expected = Path(folder.parents[1].path).resolve().joinpath(*file.parts[-3:])
        if Path(file.path).resolve() != expected:
            return ""
    return file.read_bytes().decode() if file.is_file() else ""
