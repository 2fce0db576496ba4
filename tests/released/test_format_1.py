"""What a release stored still opens, scores to the same numbers and can be trained again."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tests.released.write_home import ROOT

from emberfit.models.pipeline import Pipeline
from emberfit.workspace import Workspace

ESTIMATES = ["prediction", "lower", "upper"]
SCORED = {"houses": "new_houses.csv", "pumps": "pumps.csv"}


@pytest.fixture
def project(tmp_path):
    """The stored project, as if it had been written here."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for path in [*tmp_path.rglob("*.json"), *tmp_path.rglob("*.yaml")]:
        path.write_text(path.read_text().replace(str(ROOT), str(tmp_path)))
    database = tmp_path / ".emberfit/registry/mlflow.db"
    with closing(sqlite3.connect(database)) as stored:
        script = "\n".join(stored.iterdump())
    database.unlink()
    with closing(sqlite3.connect(database)) as moved:
        moved.executescript(script.replace(str(ROOT), str(tmp_path)))
    return tmp_path


@pytest.fixture
def workspace(project):
    return Workspace.locate(project / ".emberfit")


def run_folder(workspace, name):
    (folder,) = Path(workspace.runs, name).iterdir()
    return folder


def assert_as_released(found, project, name, rows=slice(None)):
    expected = pd.read_csv(project / f"{name}_expected.csv")[ESTIMATES][rows]
    assert_frame_equal(found[ESTIMATES], expected.reset_index(drop=True), rtol=1e-9)


@pytest.mark.parametrize("name", SCORED)
def test_a_model_scores_to_the_same_numbers(cli, workspace, project, name, monkeypatch):
    rows = project / SCORED[name]
    cli("score", name, rows, "--out", project / "out.csv")
    assert_as_released(pd.read_csv(project / "out.csv"), project, name)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace.home}/registry/mlflow.db")
    import mlflow

    model = mlflow.pyfunc.load_model(f"models:/{name}@champion")
    assert_as_released(model.predict(pd.read_csv(rows)), project, name)
    assert Pipeline.load(run_folder(workspace, name) / "refit" / "model").blend.weights


def test_a_scoring_job_goes_on_from_its_history(cli, project):
    fleet = pd.read_csv(project / "pumps.csv")
    is_new = fleet.day > "2026-01-25"
    fleet[fleet.day >= "2026-01-24"].to_csv(project / "feed.csv", index=False)
    out = project / "out.csv"

    done = cli("run", project / "pumps_scoring.yaml", "--set", f"out={out}")

    assert done["rows"] == is_new.sum()
    assert_as_released(pd.read_csv(out), project, "pumps", is_new)


def test_a_density_is_compared_with_the_stored_reference(cli, workspace, project):
    reference = run_folder(workspace, "areas").name
    done = cli("run", project / "areas.yaml")
    assert done["reference"]["run"] == reference
    assert done["curves"][0]["distance"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", SCORED)
def test_a_model_is_trained_again_from_its_spec(cli, workspace, name):
    done = cli("run", run_folder(workspace, name) / "spec.yaml")
    first, second = cli("runs", name)["runs"]
    assert done["registry"]["version"] == 2
    assert second["metrics"]["test.rmse"] == pytest.approx(first["metrics"]["test.rmse"], rel=0.1)
