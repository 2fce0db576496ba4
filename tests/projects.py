"""A small project, and ways to run it and watch it, for the tests of Airflow and the engine."""

import json
import os
import subprocess
import sys
import sysconfig
import time

import numpy as np
import pandas as pd
import pytest
import yaml

from emberfit.devstack.project import write_project
from emberfit.orchestration.names import folder_name
from emberfit.runs.run import Run
from emberfit.stages.start import run_folder

ROWS = "../../data/rows.csv"
SPECS = {
    "prices": {
        "data": {"train": ROWS, "target": "y"},
        "train": {"families": {"ridge": {}, "linear": {}}},
    },
    "prices_scoring": {"kind": "scoring", "model": "prices", "data": {"train": ROWS}},
    "spread": {"kind": "density", "data": {"train": ROWS}, "columns": "a", "bandwidth": 0.5},
}


def make_project(folder, **changes):
    """`emberfit init`, with small specs for the shipped ones. Each keyword adds to a spec."""
    write_project(folder)
    for shipped in spec_file(folder, "any").parent.iterdir():
        shipped.unlink()
    for name in SPECS | changes:
        spec_file(folder, name).write_text(yaml.dump(SPECS.get(name, {}) | changes.get(name, {})))
    a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    rows = pd.DataFrame({"a": a, "b": b, "y": 3 * a - 2 * b + noise})
    rows.to_csv(folder / "data/rows.csv", index=False)
    return folder


def spec_file(project, name):
    return project / "include/pipelines" / f"{name}.yaml"


def command(*arguments, cwd, status=0, **variables):
    """Run emberfit as its own process, and return its JSON or its message."""
    done = subprocess.run(
        [sys.executable, "-m", "emberfit", *map(str, arguments), "--json"],
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status in (0, 3) else done.stderr


def environment(**variables):
    """Free of the settings of whoever runs the tests, and of what other tests have left."""
    foreign = ("AIRFLOW", "EMBERFIT", "MLFLOW", "PYSPARK", "SPARK")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    path = os.pathsep.join([sysconfig.get_path("scripts"), kept["PATH"]])
    return kept | {"PATH": path} | {name: str(value) for name, value in variables.items()}


def python_without_emberfit(folder):
    """An interpreter with emberfit's dependencies alone, as a cluster's executors would have."""
    script = folder / "bare-python"
    libraries = sysconfig.get_path("purelib")
    # Without `site`, Python does not follow the .pth file of the editable install.
    script.write_text(
        f'#!/bin/sh\nPYTHONPATH="{libraries}:$PYTHONPATH" exec "{sys.executable}" -S "$@"\n'
    )
    script.chmod(0o755)
    assert subprocess.run([script, "-c", "import emberfit"], capture_output=True).returncode
    return script


def wait_for(find, seconds=600, pause=0.25):
    """The first truthy answer."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up on {find}"
        time.sleep(pause)
    return found


def wait_for_dag(api, dag):
    wait_for(lambda: api.get(f"/dags/{dag}").is_success)


def trigger(api, dag, **conf):
    wait_for_dag(api, dag)
    api.patch(f"/dags/{dag}", json={"is_paused": False}).raise_for_status()
    answer = api.post(f"/dags/{dag}/dagRuns", json={"logical_date": None, "conf": conf})
    return answer.raise_for_status().json()["dag_run_id"]


def ended_run(api, dag, **wanted):
    """Wait until a DAG run with these fields has ended."""

    def find():
        runs = api.get(f"/dags/{dag}/dagRuns").raise_for_status().json()["dag_runs"]
        ended = (run for run in runs if run["state"] in ("success", "failed"))
        return next((run for run in ended if wanted.items() <= run.items()), None)

    return wait_for(find, pause=0.5)


def folder_of(workspace, dag, run_id):
    return run_folder(workspace, dag, folder_name(run_id))


def opened(workspace, dag, run_id):
    return Run.open(workspace, folder_of(workspace, dag, run_id))


def task_instances(api, dag, run_id):
    answer = api.get(f"/dags/{dag}/dagRuns/{run_id}/taskInstances").raise_for_status()
    return {task["task_id"]: task for task in answer.json()["task_instances"]}


def assert_same_result(found, expected):
    """Equal JSON outcomes, but for where they are, how long they took, and rounding."""
    found, expected = (
        dict(_leaves({key: outcome.get(key) for key in _RESULT_KEYS}))
        for outcome in (found, expected)
    )
    assert len(expected) > 20
    assert found == {
        place: pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value
        for place, value in expected.items()
    }


_RESULT_KEYS = ("rows", "ranking", "model", "metrics", "curves")


def _leaves(value, place=""):
    if isinstance(value, np.ndarray):
        value = np.where(np.isnan(value), None, value).tolist()
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{place}.{key}")
    else:
        yield place, value
