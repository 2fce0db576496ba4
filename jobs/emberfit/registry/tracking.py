"""The connection to MLflow: a server or database by URI, or SQLite under the workspace's home."""

from __future__ import annotations

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from emberfit.errors import EngineError
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # MLflow's own 7 wait for minutes on a dead server
}
_VERSION = """
    SELECT name, version, creation_time, run_id, source, key, value
    FROM model_versions JOIN model_version_tags USING (name, version)
    WHERE name = :name AND current_stage != 'Deleted_Internal' AND version IN (
        SELECT :which UNION
        SELECT version FROM registered_model_aliases WHERE name = :name AND alias = :which
    )
"""


def folder_of(workspace: Workspace) -> Path:
    folder = workspace.home / "registry"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def prepare(workspace: Workspace) -> None:
    """The slow part of connecting, which writes nothing to the home and reaches no server."""
    _configure()
    import_module("mlflow.store.tracking.sqlalchemy_store")
    if not (workspace.home / "registry" / "mlflow.db").exists():
        _empty_database()


def connect(workspace: Workspace, uri: str | None) -> MlflowClient:
    _configure()
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    if not (uri := uri or os.environ.get("MLFLOW_TRACKING_URI")):
        uri = _embedded(folder_of(workspace))
        return MlflowClient(uri, uri)
    try:
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
    except (MlflowException, SQLAlchemyError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        message = f"Cannot use the MLflow registry at {uri}: {cause:.300}"
        raise EngineError(re.sub(r"(?<=://)[^/@\s]*@", "", message)) from None
    return client


def look_up(workspace: Workspace, uri: str | None, name: str, alias_or_number: str | int) -> Any:
    """A model's version in the embedded registry, read without the second that importing MLflow
    takes. None if MLflow must be asked, which also says what is wrong."""
    database = workspace.home / "registry" / "mlflow.db"
    if uri or os.environ.get("MLFLOW_TRACKING_URI"):
        return None
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection,
    ):
        rows = connection.execute(_VERSION, {"name": name, "which": alias_or_number}).fetchall()
        if rows and rows[0][-3].startswith("file:"):
            keys = ("name", "version", "creation_timestamp", "run_id", "source")
            tags = {key: value for *_, key, value in rows}
            return SimpleNamespace(**dict(zip(keys, rows[0], strict=False)), tags=tags)
    return None


@contextmanager
def unless(*error_codes: str) -> Iterator[None]:
    """Go on after the block if MLflow answers with one of these codes."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise


def _configure() -> None:
    for variable, value in _DEFAULTS.items():
        os.environ.setdefault(variable, value)
    import_module("mlflow")
    logging.getLogger("mlflow").setLevel(logging.WARNING)


def _embedded(folder: Path) -> str:
    database = folder / "mlflow.db"
    with FileLock(folder / "create.lock"):
        if not database.exists():
            # MLflow's migrations are not one transaction, so a killed run would leave half of them.
            draft = database.with_suffix(".draft")
            draft.write_bytes(_empty_database())
            draft.replace(database)
    return _sqlite_url(database)


def _sqlite_url(database: Path) -> str:
    """SQLAlchemy ends a path at `?` and decodes no escapes, so SQLite gets a URI to decode.

    Unless the driver is named, MLflow takes that URI for a relative path and makes its folders.
    """
    return f"sqlite+pysqlite:///{database.as_uri()}?uri=true"


@cache
def _empty_database() -> bytes:
    from mlflow import MlflowClient

    with TemporaryDirectory() as scratch:
        database = Path(scratch, "mlflow.db")
        MlflowClient(_sqlite_url(database))
        return database.read_bytes()
