"""Serving a run's report to those whom Airflow lets see that run."""

from html import escape
from pathlib import Path

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse
from upath import UPath

from emberfit.orchestration.names import folder_name
from emberfit.spec.base import Name
from emberfit.stages.start import run_folder
from emberfit.workspace import Workspace

# A report holds users' text. The sandbox keeps it from Airflow's cookies and from the network.
_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

app = FastAPI(openapi_url=None)


@app.get(
    "/reports/{dag_id}/{run_id:path}",
    dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))],
)
def report(dag_id: Name, run_id: str) -> HTMLResponse:
    folder = run_folder(Workspace.locate(), dag_id, folder_name(run_id))
    if page := _read(folder, "report.html"):
        return HTMLResponse(page, headers=_HEADERS)
    errors = [_read(folder, file.name).decode() for file in sorted(folder.glob("*.error.txt"))]
    message = "\n\n".join(["This run has no report yet.", *errors])
    style = "font: 15px system-ui; white-space: pre-wrap; margin: 2em; color: #222"
    page = f'<body style="background: #fff"><p style="{style}">{escape(message)}</p>'.encode()
    return HTMLResponse(page, status_code=404, headers=_HEADERS)


def _read(folder: UPath, name: str) -> bytes:
    """The file's content; nothing if it is missing, or if a link leads out of the run's folder."""
    file = folder / name
    if folder.protocol in ("", "file"):
        expected = Path(folder.parents[1].path).resolve().joinpath(*file.parts[-3:])
        if Path(file.path).resolve() != expected:
            return b""
    return file.read_bytes() if file.is_file() else b""
