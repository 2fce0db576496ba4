"""Running a run's tasks: the same code under the CLI, Airflow and Python.

A stage is a module with `run(run: Run, out: UPath) -> Summary`, which writes its files to `out`.
It may also have `preload(run)`, which imports its heavy libraries while Spark starts, and
`still_holds(run)`, which says whether what it wrote outside the run's folder is still there.
"""

import logging
from collections import Counter
from importlib import import_module
from types import ModuleType
from typing import Any

from upath import UPath

from emberfit.engine.errors import EngineError
from emberfit.errors import InputChangedError, UserError
from emberfit.runs.files import remove, write_whole
from emberfit.runs.folder import Run, Summary
from emberfit.runs.manifest import MANIFEST, Trigger
from emberfit.runs.retention import prune
from emberfit.spec.pipeline import Spec
from emberfit.stages.order import stage_of, steps, tasks
from emberfit.stages.start import held_run
from emberfit.workspace import Workspace

log = logging.getLogger(__name__)


def run_pipeline(workspace: Workspace, spec: Spec, trigger: Trigger | None = None) -> Run:
    """Run every task in this process, resuming an interrupted run if there is one."""
    from emberfit.engine.session import start_early

    with held_run(workspace, spec, trigger) as run:
        if not (run.manifest.trigger.quick and spec.kind == "scoring"):  # which may need none
            start_early(workspace)
        first, *later = tasks(run.spec)
        run_task(run, first)
        for task in later:
            if preload := getattr(_stage(task), "preload", None):
                preload(run)
        for task in later:
            run_task(run, task)
    return run


def run_task(run: Run, task: str) -> None:
    """Do a task, unless it is done. A refusal stays in the run's folder, for other processes."""
    if run.finished(task):
        if getattr(_stage(task), "still_holds", lambda run: True)(run):
            log.info("%-24s already done", task)
            return
        discard(run, task)

    def work(out: UPath) -> Summary:
        if task == tasks(run.spec)[0]:
            _check_cluster(run, out / "_probe")
        return _stage(task).run(run, out, *stage_of(task)[1])

    remove(_refusal_file(run, task))
    try:
        run.publish(task, work)
    except UserError as error:
        if not isinstance(error, EngineError | InputChangedError):
            write_whole(_refusal_file(run, task), str(error).encode())
        raise
    log_finished(run, task)
    if task == tasks(run.spec)[-1]:
        prune(run)


def log_finished(run: Run, task: str) -> None:
    log.info("%-24s %5.1f s", task, run.seconds(task))


def discard(run: Run, task: str) -> None:
    """Forget a task and all that was built on it, last first, so that no gap ever shows."""
    order = steps(run.spec)
    position = next(index for index, step in enumerate(order) if task in step)
    for stale in reversed([task, *(name for step in order[position + 1 :] for name in step)]):
        if stale == "report":
            remove(run.report)
        remove(run.folder / stale / MANIFEST)
        remove(run.folder / stale)
        remove(_refusal_file(run, stale))


def refusal(run: Run, task: str) -> str | None:
    """Why the task refused its spec or its data, if it did."""
    file = _refusal_file(run, task)
    return file.read_bytes().decode() if file.exists() else None


def finished_tasks(run: Run) -> list[str]:
    return [task for task in tasks(run.spec) if run.finished(task)]


def result(run: Run) -> dict[str, Any]:
    """The outcome as `--json` prints it. Later stages' results replace earlier ones' keys."""
    outcome: dict[str, Any] = {"run_dir": str(run.folder), "report": str(run.report)}
    seconds: Counter[str] = Counter()
    for task in finished_tasks(run):
        outcome |= run.summary(task).get("result", {})
        seconds.update({stage_of(task)[0]: run.seconds(task)})
    if "curves" in outcome:
        from emberfit.kernels.curve import with_points

        outcome["curves"] = with_points(run.folder / run.spec.kind, outcome["curves"])
    return outcome | {"seconds": {stage: round(total, 3) for stage, total in seconds.items()}}


def headlines(run: Run) -> list[str]:
    """The outcome in words."""
    lines = [line for task in finished_tasks(run) for line in run.summary(task).get("headline", [])]
    return [*lines, f"Report: {run.report}"]


def _stage(task: str) -> ModuleType:
    return import_module(f"emberfit.stages.{stage_of(task)[0]}")


def _refusal_file(run: Run, task: str) -> UPath:
    return run.folder / f"{task}.error.txt"


def _check_cluster(run: Run, scratch: UPath) -> None:
    from emberfit.engine.session import on_cluster
    from emberfit.engine.storage import require_shared

    if on_cluster(run.workspace):
        require_shared(run.spark, scratch)
        remove(scratch)
