"""The ways to train a small model and to get its predictions."""

import pandas as pd

from emberfit.registry.models import ModelRegistry
from emberfit.spec.load import parse_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run

RIDGE = {"train": {"families": {"ridge": {"regParam": 0.01}}}, "split": {"folds": 0}}


def run_tasks(workspace, values, but=("validate",)):
    """As a DAG does, one task at a time."""
    run = start_run(workspace, parse_spec(values))
    for task in tasks(run.spec):
        if task not in but:
            run_task(run, task)
    return run


def train(workspace, name, data, **sections):
    data = {key: value if isinstance(value, dict) else str(value) for key, value in data.items()}
    return run_tasks(workspace, {"name": name, "data": data} | RIDGE | sections)


def scored_by_dag(workspace, name, path, **values):
    spec = {"kind": "scoring", "name": "job", "model": name, "data": {"train": str(path)}}
    run = run_tasks(workspace, spec | {"only_new": False} | values, ("validate", "drift", "report"))
    return pd.read_parquet(str(run.folder / "score" / "predictions"))


def pyfunc(workspace, name, version=None):
    registry = ModelRegistry(workspace)
    import mlflow.pyfunc

    found = registry.version(name, version) if version else registry.champion(name)
    with registry.model_folder(found) as folder:
        assert {path.suffix for path in folder.rglob("*.*")} == {".json", ".yaml", ".txt", ".zip"}
        return mlflow.pyfunc.load_model(str(folder))
