"""The whole DAG with linear, GLR and tree grids, from a cold start.

Ours includes starting Airflow, the report and the registry. The peer is only its spark-submit
calls, one after another, with no scheduler.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from tests.benchmarks import inputs, usual
from tests.benchmarks.harness import FOLDER, Row, emberfit, measure, warm_engine

FAMILIES = ("elastic_net", "glr", "tree")


def rows():
    source, path = inputs.songs_sized(), FOLDER / "whole.yaml"
    spec = {
        "data": {"train": str(source), "target": "y"},
        "split": {"folds": 3, "validation": 0, "test": 0.2},
        "train": {"families": {name: usual.GRIDS[name] for name in FAMILIES}},
    }
    path.write_text(yaml.safe_dump(spec))
    peers = {"spark-submit per task": measure(lambda: submit_each(source))}
    for name, flags in (
        ("As a DAG", ["--airflow"]),
        ("On Spark in one process", ["--spark=auto"]),
        ("With no Spark", []),
    ):
        cold = measure(lambda flags=flags: emberfit("run", path, *flags))
        yield Row(f"{name}, cold, 515,345 × 90", cold, peers)
    with warm_engine():
        warm = measure(lambda: emberfit("run", path, "--airflow"), 2)
        yield Row("As a DAG, warm engine", warm, peers)


def submit_each(source):
    programs, folder = Path(sys.executable).parent, FOLDER / "usual"
    settings = [f"--conf={key}={value}" for key, value in usual.SETTINGS.items()]
    environment = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "GX_ANALYTICS_ENABLED": "false",
    }
    for task in usual.tasks(*FAMILIES):
        command = [programs / "spark-submit", *settings, usual.__file__, task, source, folder]
        subprocess.run(command, env=environment, check=True, capture_output=True)
    shutil.rmtree(folder)
