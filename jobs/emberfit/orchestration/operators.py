"""A pipeline's task as an Airflow operator: a client of a warm Spark, or its own spark-submit."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, AssetAlias, BaseHook, BaseOperator, Connection, Context
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowNotFoundException,
    AirflowSkipException,
    AirflowTaskTimeout,
)

from emberfit.errors import EngineError, InputChangedError, UserError
from emberfit.orchestration.names import FAILURE_KEY, champion_asset
from emberfit.spec.data import JDBC_PASSWORD, JDBC_USER
from emberfit.spec.pipeline import Spec
from emberfit.stages.order import tasks

if TYPE_CHECKING:
    from emberfit.runs.run import Run

log = logging.getLogger(__name__)

RunOpener = Callable[[Context], "Run"]


def open_dag_run(path: Path, spec: Spec, context: Context) -> Run:
    from emberfit.orchestration.dag_runs import open_run  # not needed to parse a DAG

    return open_run(path, spec, context)


class StageOperator(BaseOperator):
    """Runs the task that its id names. XCom gets the path of its output, or why it failed."""

    ui_color = "#fde3cf"

    def __init__(self, *, open_run: RunOpener, **options: Any) -> None:
        super().__init__(on_failure_callback=end_log, on_retry_callback=end_log, **options)
        self.open_run = open_run

    def execute(self, context: Context) -> str:
        try:
            return self._execute(context)
        except UserError as error:
            context["ti"].xcom_push(FAILURE_KEY, str(error))
            if isinstance(error, EngineError | InputChangedError):
                raise
            # A retry would meet the same spec and the same data.
            raise AirflowFailException(str(error)) from None
        except AirflowSkipException:
            raise
        except (Exception, AirflowTaskTimeout) as error:
            # Its words may hold a secret, which only the log would mask.
            context["ti"].xcom_push(
                FAILURE_KEY, f"It ended in {type(error).__name__}. See its log."
            )
            raise

    def _execute(self, context: Context) -> str:
        from emberfit.stages.runner import alerts, read_result, was_promoted

        run = self.open_run(context)
        self._prepare(run, context)
        self.work(run, context)
        for line in read_result(run, self.task_id).headline:
            self.log.info("%s", line)
        if self.task_id == "check" and (raised := alerts(run)):
            raise UserError(" ".join([*raised, f"See {run.report}"]))
        if self.task_id == "register" and was_promoted(run):
            champion = Asset(champion_asset(run.spec.name))
            context["outlet_events"][promotions(run.spec.name)].add(champion)
        return str(run.folder / self.task_id)

    def work(self, run: Run, context: Context) -> None:
        from emberfit.stages.runner import run_task

        run_task(run, self.task_id)

    def _prepare(self, run: Run, context: Context) -> None:
        from emberfit.stages.runner import discard

        if self.task_id not in tasks(run.spec):
            raise AirflowSkipException("This run leaves the task out.")
        if context["ti"].try_number > 1:
            discard(run, self.task_id)
        jdbc = run.spec.data.jdbc
        if jdbc and jdbc.connection and self.task_id == "ingest":
            login = connection(jdbc.connection)  # fetching it also masks its password in the log
            os.environ[JDBC_USER] = login.login or ""
            os.environ[JDBC_PASSWORD] = login.password or ""


class AlertOperator(BaseOperator):
    """Updates its assets if the run has raised an alert. `check` cannot, since it then fails."""

    def __init__(self, *, open_run: RunOpener, **options: Any) -> None:
        super().__init__(**options)
        self.open_run = open_run

    def execute(self, context: Context) -> None:
        from emberfit.stages.runner import alerts

        run = self.open_run(context)
        if not alerts(run):
            raise AirflowSkipException("There is no alert.")
        if run.manifest.trigger.backfill:
            raise AirflowSkipException("The alert is about the past, since this is a backfill.")


def end_log(context: Context) -> None:
    """Airflow logs a traceback last, and then folds what follows. The message belongs below."""
    if isinstance(error := context.get("exception"), AirflowFailException | UserError):
        log.info("::endgroup::")
        log.error("%s", error)


def promotions(model: str) -> AssetAlias:
    """An alias, since a plain outlet would announce a champion after every run."""
    return AssetAlias(f"{model} promotions")


def connection(name: str) -> Connection:
    try:
        return BaseHook.get_connection(name)
    except AirflowNotFoundException:
        raise UserError(
            f"Airflow has no connection {name!r}. Add it under Admin, Connections, "
            f"or set AIRFLOW_CONN_{name.upper()}."
        ) from None
