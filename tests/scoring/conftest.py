"""Two trained models in one registry, which the tests of scoring share and never change."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tests.scoring.ways import RIDGE

from emberfit.runs.run import Run
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import run_pipeline
from emberfit.workspace import Workspace


@pytest.fixture(scope="package")
def trained(tmp_path_factory):
    return Workspace.locate(tmp_path_factory.mktemp("trained") / "my home")


@pytest.fixture
def workspace(trained):
    return trained


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.server)])
def either_way(request, monkeypatch):
    if request.param == "spark":
        monkeypatch.setenv("EMBERFIT_SPARK", "auto")
    return request.param


@pytest.fixture
def run_of(trained):
    def find(name):
        (folder,) = Path(trained.runs, name).iterdir()
        return Run.open(trained, str(folder))

    return find


@pytest.fixture(scope="package")
def houses(trained):
    """The rows that `houses` was trained on, from a file with decimal commas and a missing code."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "ref id": [f"{number:05}" for number in range(400)],
            "area.m2": random.normal(90, 20, 400).round(3),
            "rooms": random.integers(1, 6, 400),
            "town": random.choice(["Aix", "Nice", "Lyon"], 400),
        }
    )
    rows["price"] = 2 * rows["area.m2"] + 9 * rows.rooms + random.normal(0, 5, 400)
    rows.loc[::25, "area.m2"] = -999
    path = trained.home.with_name("houses.csv")
    rows.to_csv(path, index=False, sep=";", decimal=",")
    data = {"train": str(path), "target": "price", "missing": -999}
    run_pipeline(trained, parse_spec({"name": "houses", "data": data} | RIDGE))
    return rows


@pytest.fixture(scope="package")
def pumps(trained):
    """The rows that `pumps` was trained on: 20 units, each repaired once."""
    random = np.random.default_rng(1)
    life = np.tile(np.arange(14, -1, -1), 40)
    rows = pd.DataFrame(
        {
            "pump": np.repeat([f"P{number}" for number in range(20)], 30),
            "day": np.tile(pd.date_range("2026-01-01", periods=30).date, 20),
            "noise": (random.normal(0, 2, 600) - life).round(3),
            "failed": life == 0,
        }
    )
    path = trained.home.with_name("pumps.csv")
    rows.to_csv(path, index=False)
    data = {"train": str(path), "target": "left", "unit": "pump", "time": "day"}
    data["life"] = {"failure": "failed", "cap": 12}
    features = {"use": "noise", "rolling": 5}
    run_pipeline(trained, parse_spec({"name": "pumps", "data": data, "features": features} | RIDGE))
    return rows
