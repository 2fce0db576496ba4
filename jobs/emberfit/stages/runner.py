"""Running a run's tasks: the same code under the CLI, Airflow and Python.

A stage is a module with `run(run: Run, out: UPath)`, which writes its files to `out` and returns a
`StageResult`. It may also have `applies(run)`, which can leave it out of a run, and
`still_holds(run)`, which says whether what it wrote outside the run's folder is still there.
"""

import logging
from collections import Counter
from importlib import import_module
from types import ModuleType
from typing import Any, get_type_hints

from upath import UPath

from emberfit.errors import EngineError, InputChangedError, UserError
from emberfit.execution.executor import Executor
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.retention import prune
from emberfit.runs.run import Run
from emberfit.spec.pipeline import Spec, Trigger
from emberfit.stages.order import stage_of, steps, tasks
from emberfit.stages.progress import showing_progress
from emberfit.stages.start import held_run
from emberfit.storage.files import remove, write_whole
from emberfit.storage.result import StageResult
from emberfit.workspace import Workspace

log = logging.getLogger(__name__)


def run_pipeline(
    workspace: Workspace,
    spec: Spec,
    trigger: Trigger | None = None,
    executor: Executor | None = None,
) -> Run:
    """Run every task in this process, resuming an interrupted run if there is one."""
    with held_run(workspace, spec, trigger) as run:
        run.executor = executor or run.executor
        run.executor.warm_up()
        # Asking imports the stages, and so their libraries, while any Spark starts.
        todo = [task for task in tasks(run.spec) if _holds(run, task, "applies")]
        with showing_progress(run, todo):
            for task in todo:
                run_task(run, task)
    return run


def run_task(run: Run, task: str) -> None:
    """Do a task, unless it is done. A user's error stays in the folder, for other processes."""
    if run.finished(task):
        if _holds(run, task, "still_holds"):
            log.info("%-24s already done", task)
            return
        discard(run, task)

    def work(out: UPath) -> StageResult:
        if task == tasks(run.spec)[0]:
            run.executor.check_storage(out / "_probe")
            remove(out / "_probe")
        return _stage(task).run(run, out, *stage_of(task)[1])

    remove(_error_file(run, task))
    try:
        run.publish(task, work)
    except UserError as error:
        if not isinstance(error, EngineError | InputChangedError):
            write_whole(_error_file(run, task), str(error).encode())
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
        remove(_error_file(run, stale))


def user_error(run: Run, task: str) -> str | None:
    """Why the task refused its spec or its data, if it did."""
    file = _error_file(run, task)
    return file.read_bytes().decode() if file.exists() else None


def finished_tasks(run: Run) -> list[str]:
    return [task for task in tasks(run.spec) if run.finished(task)]


def read_result(run: Run, task: str) -> StageResult:
    return run.read(get_type_hints(_stage(task).run)["return"], task)


def alerts(run: Run) -> list[str]:
    return [alert for task in finished_tasks(run) if (alert := read_result(run, task).alert)]


def was_promoted(run: Run) -> bool:
    from emberfit.results.regression import RegisterResult

    return run.finished("register") and run.read(RegisterResult).promoted


def result(run: Run) -> dict[str, Any]:
    """The outcome as `--json` prints it. Later stages' results replace earlier ones' keys."""
    outcome: dict[str, Any] = {"run_dir": str(run.folder), "report": str(run.report)}
    seconds: Counter[str] = Counter()
    for task in finished_tasks(run):
        outcome |= read_result(run, task).output(run.folder / task)
        seconds.update({stage_of(task)[0]: run.seconds(task)})
    return outcome | {"seconds": {stage: round(total, 3) for stage, total in seconds.items()}}


def headlines(run: Run) -> list[str]:
    """The outcome in words."""
    lines = [line for task in finished_tasks(run) for line in read_result(run, task).headline]
    return [*lines, f"Report: {run.report}"]


def _stage(task: str) -> ModuleType:
    return import_module(f"emberfit.stages.{stage_of(task)[0]}")


def _error_file(run: Run, task: str) -> UPath:
    return run.folder / f"{task}.error.txt"


def _holds(run: Run, task: str, question: str) -> bool:
    return getattr(_stage(task), question, lambda run: True)(run)
