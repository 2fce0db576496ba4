"""Starting a run and running its tasks: the same code under the CLI, Airflow and Python.

A stage is a module with `run(run: Run, out: UPath) -> Summary`, which writes its files to `out`.
"""

import logging
from collections import Counter
from datetime import UTC, datetime
from importlib import import_module
from secrets import token_hex
from typing import Any

from upath import UPath

from emberfit.runs.files import remove, write_json
from emberfit.runs.folder import Run
from emberfit.runs.manifest import MANIFEST, Manifest, Trigger
from emberfit.spec.pipeline import Spec
from emberfit.stages.order import stage_of, tasks
from emberfit.tables.fingerprints import fingerprints
from emberfit.workspace import Workspace

log = logging.getLogger(__name__)


def start_run(
    workspace: Workspace, spec: Spec, trigger: Trigger | None = None, run_id: str | None = None
) -> Run:
    """Make the run's folder, or keep what it holds if the spec and the input are unchanged."""
    manifest = Manifest(
        spec=spec.model_dump(mode="json"),
        trigger=trigger or Trigger(),
        inputs=fingerprints(spec),
    )
    run_id = run_id or f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{token_hex(3)}"
    folder = UPath(workspace.runs) / spec.name / run_id
    if not ((folder / MANIFEST).exists() and manifest.repeats(Manifest.read(folder))):
        remove(folder)
        folder.mkdir(parents=True)
        write_json(folder / MANIFEST, manifest)
    return Run.open(workspace, folder)


def run_task(run: Run, task: str) -> None:
    if run.finished(task):
        log.info("%-24s already done", task)
        return
    stage, arguments = stage_of(task)
    module = import_module(f"emberfit.stages.{stage}")
    run.publish(task, lambda out: module.run(run, out, *arguments))
    log.info("%-24s %5.1f s", task, run.seconds(task))


def run_pipeline(workspace: Workspace, spec: Spec, trigger: Trigger | None = None) -> Run:
    """Run every task in this process."""
    run = start_run(workspace, spec, trigger)
    for task in tasks(spec):
        run_task(run, task)
    return run


def result(run: Run) -> dict[str, Any]:
    """The outcome as `--json` prints it. Later stages' results replace earlier ones' keys."""
    outcome: dict[str, Any] = {"run_dir": str(run.folder), "report": str(run.report)}
    seconds: Counter[str] = Counter()
    for task in tasks(run.spec):
        outcome |= run.summary(task).get("result", {})
        seconds.update({stage_of(task)[0]: run.seconds(task)})
    return outcome | {"seconds": {stage: round(total, 3) for stage, total in seconds.items()}}


def headlines(run: Run) -> list[str]:
    """The outcome in words."""
    lines = [line for task in tasks(run.spec) for line in run.summary(task).get("headline", [])]
    return [*lines, f"Report: {run.report}"]
