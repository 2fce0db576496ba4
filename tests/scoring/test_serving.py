"""A model runs in an environment of its own requirements, and leaves an installed emberfit be."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tests.regression import FLEET, fleet_rows
from tests.scoring.test_one_path import ESTIMATES, repaired, sales
from tests.scoring.ways import train

from emberfit.execution.services import LOOPBACK, free_port
from emberfit.execution.spark.code import PACKAGE
from emberfit.registry.models import ModelRegistry

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true"}
PREDICT = """
import sys, mlflow, pandas
for model in sys.argv[1:]:
    rows = pandas.read_csv(f"{model}.csv")
    mlflow.pyfunc.load_model(model).predict(rows).to_parquet(f"{model}.parquet")
import emberfit.scoring
print(emberfit.scoring.__file__)
"""
EVENTS = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}


@pytest.fixture
def register(cli, workspace, tmp_path):
    """Train a model, and give its folder, some rows and what `score` makes of them."""

    def model(name, rows, data, family=None, **sections):
        path, name = tmp_path / f"served_{name}.csv", f"served_{name}"
        rows.to_csv(path, index=False)
        sections |= {"train": {"families": family}} if family else {}
        train(workspace, name, {"train": path} | data, **sections)
        out = cli("score", name, path, "--version", 1, "--out", tmp_path / "out.csv")["out"]
        registry = ModelRegistry(workspace)
        with registry.model_folder(registry.version(name, 1)) as folder:
            folder = shutil.copytree(folder, tmp_path / name)
        pins = (folder / "requirements.txt").read_text()
        return SimpleNamespace(folder=folder, rows=rows, scored=pd.read_csv(out), pins=pins)

    return model


def with_events(register, folder, kind):
    rows, events = repaired(range(1, 21), 0), folder / f"events.{kind}"
    getattr(rows.query("failed")[["pump", "day"]], EVENTS[kind])(events, index=False)
    data = {"target": "left", "unit": "pump", "time": "day", "life": {"events": str(events)}}
    return register(kind, rows.drop(columns="failed"), data, features={"fleet": {"windows": 4}})


def assert_as_scored(found, model):
    assert model.scored.prediction.notna().all()
    assert_allclose(found[ESTIMATES], model.scored[ESTIMATES], rtol=1e-9, atol=1e-9)


def predict_in(python, models, environment):
    """All in one new process. Returns its output."""
    command = [python, "-c", PREDICT, *(model.folder for model in models)]
    folder = models[0].folder.parent
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for model in models:
        assert_as_scored(pd.read_parquet(f"{model.folder}.parquet"), model)
    return done


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


@contextmanager
def serving(venv, model, environment):
    port = free_port()
    command = [venv / "bin/mlflow", "models", "serve", "--env-manager", "local"]
    command += ["--model-uri", model.folder, "--host", LOOPBACK, "--port", str(port)]
    server = subprocess.Popen(command, env=environment, cwd=venv, start_new_session=True)
    try:
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False) as client:
            deadline = time.monotonic() + 60
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    client.get("/ping")
                    break
                time.sleep(0.2)
            yield client
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.server
def test_models_run_on_their_own_requirements(register, tmp_path):
    table, wear = sales(300, 0), {"degradation": {"samples": 64}}
    fleet = {"fleet": {"settings": "load", "windows": 5, "baseline": 8}}
    plain = [
        register("linear", table, {"target": "y"}),
        register("tree", table, {"target": "y"}, {"tree": {"maxDepth": 4}}),
        register("wear", fleet_rows(), FLEET | {"target": "left"}, wear, features=fleet),
        *(with_events(register, tmp_path, kind) for kind in EVENTS),
    ]
    boosted = register("boosted", table, {"target": "y"}, {"lightgbm": {"rounds": 20}})
    venv = tmp_path / "venv"
    python, environment = venv / "bin/python", QUIET | {"PATH": f"{venv}/bin:{os.defpath}"}
    uv("venv", "--python", sys.executable, venv)

    def install(model):
        uv("pip", "install", "--python", python, "-r", model.folder / "requirements.txt")
        size = sum(path.lstat().st_size for path in venv.rglob("*")) / 1e6
        print(f"{model.folder.name} needs {size:.0f} MB")
        assert size < 700

    (pins,) = {model.pins for model in plain}
    assert "scipy" not in pins
    install(plain[0])
    (archive,) = plain[1].folder.glob("*.zip")  # as if another version had made this one
    archive.rename(archive.with_name("emberfit-other.zip"))
    described = plain[1].folder / "MLmodel"
    described.write_text(described.read_text().replace(archive.name, "emberfit-other.zip"))
    done = predict_in(python, plain, environment)
    assert done.stdout.startswith(str(plain[0].folder))
    assert done.stderr.count("UserWarning: This model runs on") == 1

    assert boosted.pins.startswith(pins)  # so this is also the environment of its list alone
    install(boosted)
    with serving(venv, boosted, environment) as client:
        records = json.loads(boosted.rows.to_json(orient="records"))
        answer = client.post("/invocations", json={"dataframe_records": records}, timeout=30)
    assert_as_scored(pd.DataFrame(answer.raise_for_status().json()["predictions"]), boosted)


def test_an_installed_emberfit_is_not_replaced(register, workspace):
    model = register("guest", sales(100, 0), {"target": "y"})

    done = predict_in(sys.executable, [model], os.environ | QUIET)

    assert done.stdout.startswith(str(PACKAGE))
    registry = ModelRegistry(workspace)
    with registry.model_folder(registry.version("served_guest", 1), only="data") as folder:
        assert {path.suffix for path in folder.rglob("*.*")} == {".json"}
