"""How an Airflow DAG run maps to a run folder, through first tries, retries and clears."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import chain, takewhile
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from croniter import croniter

from emberfit.errors import SpecError, UserError
from emberfit.orchestration import form
from emberfit.orchestration.names import folder_name
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.retention import is_pruned
from emberfit.runs.run import Run
from emberfit.spec.load import load_spec
from emberfit.spec.pipeline import Spec, Trigger
from emberfit.stages.order import steps, tasks
from emberfit.stages.start import describe, run_folder, start_run
from emberfit.storage.files import write_json
from emberfit.workspace import Workspace

_START_OVER = "Clear the whole run, so that it starts again from its first task."


def open_run(path: Path, spec: Spec, context: Mapping[str, Any]) -> Run:
    """The first task starts the run. Later ones keep to its manifest, even if the file changes."""
    workspace, task = Workspace.locate().with_spark(), context["task"].task_id
    run_id = folder_name(context["run_id"])
    if task == tasks(spec)[0]:
        return start_run(workspace, *_request(path, spec, context["dag_run"]), run_id)
    folder = run_folder(workspace, spec.name, run_id)
    if not (folder / MANIFEST).exists():
        raise UserError(f"{folder} is missing. All tasks must see EMBERFIT_RUNS. {_START_OVER}")
    if is_pruned(folder):
        raise UserError(f"This run's intermediate data has been pruned. {_START_OVER}")
    run = Run.open(workspace, folder)
    if context["ti"].max_tries > (context["task"].retries or 0):  # clearing grants more tries
        now = describe(workspace, *_request(path, spec, context["dag_run"]))
        if now.spec != run.manifest.spec or now.inputs != run.manifest.inputs:
            changed = "spec" if now.spec != run.manifest.spec else "input"
            raise UserError(f"The {changed} has changed since this run began. {_START_OVER}")
        if now.trigger.backfill and not run.manifest.trigger.backfill:  # it has become one
            run.manifest.trigger.backfill = True
            write_json(folder / MANIFEST, run.manifest)
    _require_earlier_steps(run, task)
    return run


def trigger_of(spec: Spec, dag_run: Any) -> Trigger:
    conf = dag_run.conf or {}
    start, end = dag_run.data_interval_start, dag_run.data_interval_end
    if start == end:  # not started by a cron schedule
        start, end = None, dag_run.logical_date or dag_run.run_after
    if given := form.interval(spec, conf):
        start, end = given.get("start"), given.get("end", end)
        if start and start >= end:
            raise SpecError(f"start, {start}, must come before end, {end}.")
    return Trigger(
        start=start,
        end=end,
        backfill=_is_backfill(spec, dag_run),
        overridden=[*form.overrides(spec, conf), *given],
    )


def _is_backfill(spec: Spec, dag_run: Any) -> bool:
    """Whether the run is for the past. Time that it spent in a queue plays no part."""
    asked_at = dag_run.run_after
    if dag_run.run_type == "backfill":
        return True
    if dag_run.clear_number and dag_run.start_date >= _next_due(spec, asked_at):
        return True
    # A scheduled run's logical date is the start of its interval, and so always past.
    dated = dag_run.run_type != "scheduled" and dag_run.logical_date
    return bool(dated) and dag_run.logical_date < asked_at - timedelta(hours=1)


def _next_due(spec: Spec, after: datetime) -> datetime:
    """When a later run takes the place of one: at the schedule's next tick, or else in a day."""
    if not spec.schedule.cron:
        return after + timedelta(days=1)
    local = after.astimezone(ZoneInfo(spec.schedule.timezone))
    return croniter(spec.schedule.cron, local).get_next(datetime)


def _request(path: Path, spec: Spec, dag_run: Any) -> tuple[Spec, Trigger]:
    overrides = form.overrides(spec, dag_run.conf or {})
    try:
        return load_spec(path, overrides), trigger_of(spec, dag_run)
    except SpecError as error:  # the file was sound when this task's DAG was made of it
        raise SpecError(str(error).replace(f"{path}: ", "In the trigger form: ")) from None


def _require_earlier_steps(run: Run, task: str) -> None:
    if task not in tasks(run.spec):
        return
    for earlier in chain(*takewhile(lambda step: task not in step, steps(run.spec))):
        if not run.finished(earlier):
            raise UserError(f"{task} needs the output of {earlier}. {_START_OVER}")
