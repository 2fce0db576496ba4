"""The Airflow plugin: a Model tab on a regression's DAG, and a Report tab on runs and tasks."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from emberfit.orchestration.names import MODEL_TAG, TAG

_ROOT = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
_REPORT = {
    "href": f"{_ROOT}/emberfit/reports/{{DAG_ID}}/{{RUN_ID}}",
    "applies_to": {"dag.tags.name": [TAG]},
}
_EXPAND_ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" fill="none" stroke="#d9480f" '
    'stroke-width="2"><path d="M1 6V1h5M10 1h5v5M15 10v5h-5M6 15H1v-5"/></svg>'
)
_FULL_SIZE = {"name": "Open report at full size", "action_type": "link", "icon": _EXPAND_ICON}
_MODEL = {
    "href": f"{_ROOT}/emberfit/models/{{DAG_ID}}",
    "applies_to": {"dag.tags.name": [MODEL_TAG]},
}


async def pages(scope: Any, receive: Any, send: Any) -> None:
    """Every task loads the plugins, but only the API server should pay for importing the app."""
    from emberfit.orchestration.pages.app import app

    await app(scope, receive, send)


class EmberfitPlugin(AirflowPlugin):
    name = "emberfit"
    fastapi_apps = [{"name": "emberfit pages", "app": pages, "url_prefix": "/emberfit"}]
    external_views: list[Any] = [
        _MODEL | {"name": "Model", "destination": "dag", "url_route": "model"},
        _REPORT | {"name": "Report", "destination": "dag_run", "url_route": "run-report"},
        _REPORT | {"name": "Report", "destination": "task_instance", "url_route": "task-report"},
    ]
    # Beside the tab, since Airflow's frame lets no link inside it open a window.
    ui_actions: list[Any] = [
        _REPORT | _FULL_SIZE | {"destination": place} for place in ("dag_run", "task_instance")
    ]
