"""The one list of which tasks each kind of pipeline has. Importing it is cheap: DAG files do."""

from emberfit.spec.pipeline import Spec

REGRESSION = {
    "split": "Assigns each row to training, validation or test.",
    "features": "Fits the feature transforms on training rows.",
    "rank": "Ranks features by their correlation with the target, and selects some.",
    "train": "Searches one model family's grid.",
    "select": "Chooses the best setting or blend, and fits it on all but the test rows.",
    "evaluate": "Measures the chosen model beside the baseline.",
    "refit": "Fits the chosen settings on every labelled row, for the registry.",
    "register": "Logs the run in MLflow, and promotes its model if it has earned that.",
}
SCORING = {
    "score": "Predicts each row with the champion model.",
    "drift": "Compares each feature with its distribution in training.",
}
MONITOR = {"monitor": "Judges the logged predictions against these true values."}
_FIRST = {
    "ingest": "Reads the input into typed Parquet, and sets aside rows that do not parse.",
    "validate": "Checks the rows with Great Expectations. A failure stops the run.",
}
_REPORT = {"report": "Writes the report, which opens from the Report tab."}
_CHECK = {"check": "Fails if an earlier task raised an alert."}

STAGES = {
    "regression": _FIRST | REGRESSION | _REPORT,
    "scoring": _FIRST | SCORING | _REPORT,
    "monitor": _FIRST | MONITOR | _REPORT | _CHECK,
    "density": _FIRST | {"density": "Estimates the densities."} | _REPORT | _CHECK,
    "smooth": _FIRST | {"smooth": "Estimates the regression curves."} | _REPORT | _CHECK,
}
"""In order, each with what Airflow says of it. A stage is the module of its name."""


def steps(spec: Spec) -> list[list[str]]:
    """Task names, step by step. The tasks of one step may run side by side."""
    return [spec.tasks_of(stage) for stage in STAGES[spec.kind]]


def tasks(spec: Spec) -> list[str]:
    return [task for step in steps(spec) for task in step]


def stage_of(task: str) -> tuple[str, list[str]]:
    """A task's stage and that stage's arguments: `train_ridge` is `train` with `ridge`."""
    stage, *arguments = task.split("_", 1)
    return stage, arguments
