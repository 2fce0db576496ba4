"""Scoring and the executors' tasks import only the libraries that a model lists."""

import ast
import io
import pickle
import sys
from functools import cache
from importlib.metadata import packages_distributions

import pytest
from packaging.utils import canonicalize_name
from pyspark import cloudpickle
from tests.regression import FLEET, QUICK_PORTFOLIO, fleet_rows
from tests.scoring.ways import scored_by_dag, train

from emberfit.execution.local import LocalExecutor
from emberfit.execution.spark.code import PACKAGE
from emberfit.scoring.pyfunc import LIBRARIES

LISTED = {*LIBRARIES, "pydantic-core", "typing-extensions"}  # those two come with pydantic
SPARK = {"pyspark", "pyspark-client", "py4j"}


@cache
def imports_of(module):
    """What importing it imports: not what its functions or type checkers do."""
    path = PACKAGE.parent.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    found = set()
    for node in ast.parse(path.read_text()).body if path.exists() else ():
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found


def libraries_of(modules):
    reached, waiting = set(), set(modules)
    while waiting:
        reached.add(module := waiting.pop())
        waiting |= imports_of(module) - reached
    roots = {module.partition(".")[0] for module in reached} - {"emberfit"}
    owners = packages_distributions()
    return {canonicalize_name(n) for root in roots - sys.stdlib_module_names for n in owners[root]}


def test_scoring_imports_only_what_a_model_lists():
    assert libraries_of(["emberfit.scoring.pyfunc"]) <= LISTED


@pytest.fixture
def unpickled(monkeypatch):
    """The modules that an executor would import to receive the tasks."""
    modules, run = {"emberfit.execution.spark.executor"}, LocalExecutor._run

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    def recorded(self, work, tasks):
        Recorder(io.BytesIO(cloudpickle.dumps((work, tasks)))).load()
        return run(self, work, tasks)

    monkeypatch.setattr(LocalExecutor, "_run", recorded)
    return modules


def test_tasks_import_only_that_spark_and_their_familys_solver(cli, workspace, unpickled, tmp_path):
    fleet_rows(units=14).to_csv(path := tmp_path / "fleet.csv", index=False)
    families = QUICK_PORTFOLIO | {"degradation": {"samples": 64}}
    data = FLEET | {"train": path, "target": "left"}
    sections = {
        "train": {"families": families},
        "features": {"fleet": {"settings": "load", "windows": 5}},
    }
    train(workspace, "tasks", data, split={"folds": 0}, **sections)
    scored_by_dag(workspace, "tasks", path)
    cli("rank", path, "--target", "heat")

    assert "emberfit.scoring.model" in unpickled
    solvers = {name for name in unpickled if name.startswith("emberfit.models.families.")}
    assert libraries_of(unpickled - solvers) <= LISTED | SPARK
    assert libraries_of(solvers) <= LISTED | {"lightgbm", "scipy"}  # which LightGBM needs too
