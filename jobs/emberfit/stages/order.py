"""The one list of which tasks each kind of pipeline has. Importing it is cheap: DAG files do."""

from emberfit.spec.pipeline import Spec

STAGES = {
    "regression": (
        *("ingest", "validate", "split", "features", "rank"),
        *("train", "select", "evaluate", "refit", "report", "register"),
    ),
    "scoring": ("ingest", "validate", "score", "drift", "report"),
    "density": ("ingest", "validate", "density", "report", "check"),
    "smooth": ("ingest", "validate", "smooth", "report", "check"),
}


def steps(spec: Spec) -> list[list[str]]:
    """Task names, step by step. The tasks of one step may run side by side."""
    return [spec.tasks_of(stage) for stage in STAGES[spec.kind]]


def tasks(spec: Spec) -> list[str]:
    return [task for step in steps(spec) for task in step]


def stage_of(task: str) -> tuple[str, list[str]]:
    """A task's stage and that stage's arguments: `train_ridge` is `train` with `ridge`."""
    stage, *arguments = task.split("_", 1)
    return stage, arguments
