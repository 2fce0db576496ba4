"""Each sound spec becomes one DAG, with a task for each entry of `stages.order`."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import (
    DAG,
    AssetOrTimeSchedule,
    CronDataIntervalTimetable,
    Param,
    chain_linear,
    get_parsing_context,
)
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable

from emberfit.errors import SpecError
from emberfit.execution.spark.settings import submit_connection
from emberfit.orchestration import assets, descriptions, form
from emberfit.orchestration.names import MODEL_TAG, REGISTRY_PARAM, TAG
from emberfit.orchestration.operators import (
    AlertOperator,
    RunOpener,
    StageOperator,
    open_dag_run,
    promotions,
)
from emberfit.spec.load import load_spec
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.pipeline import Spec
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.order import STAGES, stage_of, steps, tasks
from emberfit.workspace import Workspace


def pipeline_dags(folder: Path, *kinds: str) -> list[DAG]:
    """A DAG for each sound spec of these kinds. A running task builds only its own."""
    wanted = get_parsing_context().dag_id
    specs, _ = _read_specs(folder)
    return [
        pipeline_dag(spec, partial(open_dag_run, path, spec))
        for path, spec in specs.items()
        if spec.kind in kinds and wanted in (None, spec.name)
    ]


def broken_specs(folder: Path) -> list[str]:
    """What is wrong with each spec that `pipeline_dags` passes over."""
    return _read_specs(folder)[1]


def pipeline_dag(spec: Spec, open_run: RunOpener) -> DAG:
    schedule = spec.schedule
    has_model = isinstance(spec, RegressionSpec) and spec.registry.enabled
    with DAG(
        spec.name,
        description=descriptions.summary(spec),
        doc_md=descriptions.documentation(spec),
        tags={TAG, spec.kind, *[MODEL_TAG] * has_model},
        schedule=_timetable(spec),
        # Early enough for any backfill; without catch-up, the schedule begins at the present.
        start_date=datetime(1970, 1, 2, tzinfo=pendulum.timezone(schedule.timezone)),
        catchup=False,
        max_active_runs=1,
        params={name: Param(**field) for name, field in form.params(spec).items()},
        default_args={
            "owner": schedule.owner,
            "retries": schedule.retries,
            "retry_delay": timedelta(minutes=schedule.retry_delay_minutes),
            "execution_timeout": timedelta(minutes=schedule.timeout_minutes),
            "trigger_rule": "none_failed",  # a run may leave some families out
        },
    ) as dag:
        chain_linear(*([_task(spec, task, open_run) for task in step] for step in steps(spec)))
        if isinstance(spec, MonitorSpec) and spec.on_alert:
            dag.get_task("report") >> AlertOperator(
                task_id="alert",
                open_run=open_run,
                outlets=list(map(assets.declare, spec.on_alert)),
                doc_md="Updates the assets of `on_alert` if there is an alert, or else is skipped.",
            )
    return dag


def _read_specs(folder: Path) -> tuple[dict[Path, Spec], list[str]]:
    """The sound specs, and the faults of the others."""
    if not folder.is_dir():
        return {}, [f"{folder}: no such folder. It should hold the specs."]
    specs, faults = {}, []
    for path in sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml")]):
        try:
            specs[path] = _load_for_airflow(path)
        except SpecError as error:
            faults.append(str(error))
        except Exception as error:  # whatever one spec does, the others keep their DAGs
            faults.append(f"{path}: {error}")
    # A name stays with the file that bears it, so that a copy never takes its DAG over.
    owners: dict[str, Path] = {}
    for path, spec in sorted(specs.items(), key=lambda item: item[0].stem != item[1].name):
        owner = owners.setdefault(spec.name.casefold(), path)  # some file systems ignore case
        if owner != path:
            del specs[path]
            faults.append(f"{path}: name: {owner.name} has the name {spec.name!r} too.")
    return specs, faults


def _load_for_airflow(path: Path) -> Spec:
    """Also raises for a spec that is valid, but of which Airflow could make no DAG."""
    spec = load_spec(path)
    if ".." in spec.name:
        raise ValueError(f"name: Airflow allows no two dots in a row, as in {spec.name!r}.")
    on_alert = spec.on_alert if isinstance(spec, MonitorSpec) else []
    for entry in (*spec.schedule.assets, *spec.schedule.emits, *on_alert):
        assets.declare(entry)
    return spec


def _task(spec: Spec, task: str, open_run: RunOpener) -> StageOperator:
    outlets: list[Any] = [promotions(spec.name)] if task == "register" else []
    if task == tasks(spec)[-1]:
        outlets += map(assets.declare, spec.schedule.emits)
    options: dict[str, Any] = {
        "task_id": task,
        "open_run": open_run,
        "outlets": outlets,
        "doc_md": STAGES[spec.kind][stage_of(task)[0]],
    }
    if isinstance(spec, RegressionSpec) and task == "register":
        options["params"] = {REGISTRY_PARAM: spec.registry.uri or ""}
    if connection := submit_connection(Workspace.locate().spark):
        from emberfit.orchestration.submit import SubmitStageOperator

        return SubmitStageOperator(conn_id=connection, **options)
    return StageOperator(**options)


def _timetable(spec: Spec) -> Any:
    """Airflow's default for a cron string would give every run an interval of no width."""
    schedule = spec.schedule
    clock = schedule.cron and CronDataIntervalTimetable(schedule.cron, schedule.timezone)
    if (any_asset := assets.awaited(spec)) is None:
        return clock
    # Updates that pile up start one run between them, since each would read the same input.
    if clock:
        return AssetOrTimeSchedule(timetable=clock, assets=any_asset, batch_asset_events=True)
    return AssetTriggeredTimetable(assets=any_asset, batch_asset_events=True)
