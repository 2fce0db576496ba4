"""The Airflow plugin: a Report tab on each run and task of emberfit's DAGs."""

from typing import Any
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from emberfit.orchestration.names import TAG

_ROOT = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")


async def reports(scope: Any, receive: Any, send: Any) -> None:
    """Every task loads the plugins, but only the API server should pay for importing the app."""
    from emberfit.orchestration.reports import app

    await app(scope, receive, send)


class EmberfitPlugin(AirflowPlugin):
    name = "emberfit"
    fastapi_apps = [{"name": "emberfit reports", "app": reports, "url_prefix": "/emberfit"}]
    external_views: list[Any] = [
        {
            "name": "Report",
            "href": f"{_ROOT}/emberfit/reports/{{DAG_ID}}/{{RUN_ID}}",
            "destination": destination,
            "url_route": route,
            "applies_to": {"dag.tags.name": [TAG]},
        }
        for destination, route in (("dag_run", "run-report"), ("task_instance", "task-report"))
    ]
