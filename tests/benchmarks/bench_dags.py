"""Parsing a project of 50 specs, as Airflow's DAG processor does."""

import json
import os
import re
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tests.benchmarks import harness
from tests.benchmarks.harness import Cost, Row

from emberfit.devstack.project import write_project

SPECS = 50
DESCRIBE = Path(__file__).parents[1] / "dags/describe.py"


def rows():
    with TemporaryDirectory() as temp, patch.dict(os.environ, AIRFLOW_HOME=temp):
        project = Path(temp)
        write_project(project)
        shipped = sorted(project.glob("include/pipelines/*.yaml"))
        for number, spec in zip(range(SPECS - len(shipped)), cycle(shipped)):
            unnamed = re.sub(r"(?m)^name:.*", "", spec.read_text())
            spec.with_stem(f"{spec.stem}_{number}").write_text(unnamed)
        seconds = min(_parse(project) for _ in range(3))
    yield Row(f"Parse {SPECS} specs: all DAG files, importing emberfit included", Cost(seconds))


def _parse(project):
    harness.python(DESCRIBE, project / "dags", project / "found.json")
    found = json.loads((project / "found.json").read_text())
    assert len(found["dags"]) == SPECS, found["errors"]
    return found["seconds"]
