"""Each kind of pipeline gives the same results on this machine's cores and on Spark."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tests.cases import scenarios
from tests.ingest.ingesting import use_small_fragments
from tests.regression import FLEET, fleet_rows

from emberfit.execution.local import LocalExecutor
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import result, run_pipeline
from emberfit.workspace import Workspace

pytestmark = pytest.mark.usefixtures("spark")

FAMILIES = {"ridge": {}, "tree": {"maxDepth": 4}, "lightgbm": {"num_leaves": 6, "rounds": 30}}
TABLE = {"data": {"target": "sales"}, "train": {"families": FAMILIES}, "split": {"folds": 2}}
WEAR = {
    "data": FLEET | {"target": "y"},
    "features": {"fleet": {"settings": "load", "windows": 5}},
    "split": {"folds": 2},
    "train": {"families": {"ridge": {}, "degradation": {"samples": 64}}},
}


def flattened(value, path=""):
    if isinstance(value, np.ndarray):
        value = np.where(np.isnan(value), None, value).tolist()
    if not isinstance(value, dict | list):
        return {path: value if isinstance(value, float) else str(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, own in items for k, v in flattened(own, f"{path}.{key}").items()}


@pytest.fixture
def on_both(tmp_path, monkeypatch):
    """Runs a spec in two homes, checks that their JSON agrees, and returns the runs."""
    use_small_fragments(monkeypatch, 60_000)
    homes = Workspace.locate(tmp_path / "local"), Workspace.locate(tmp_path / "spark", "auto")

    def run(rows, name, data=(), **values):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        data = {"train": str(tmp_path / "rows.csv"), **dict(data)}
        runs = [
            run_pipeline(home, parse_spec({"name": name, "data": data} | values)) for home in homes
        ]
        assert [isinstance(run.executor, LocalExecutor) for run in runs] == [True, False]
        places = dict.fromkeys(("run_dir", "report", "seconds", "out"))
        local, on_spark = (flattened(result(run) | places) for run in runs)
        assert on_spark == {
            key: pytest.approx(own, rel=1e-7, abs=1e-10) if isinstance(own, float) else own
            for key, own in local.items()
        }
        return runs

    return run


@pytest.mark.parametrize(
    ("rows", "values"), [(scenarios.panel(0), TABLE), (fleet_rows(), WEAR)], ids=["table", "fleet"]
)
def test_regression_and_scoring(on_both, rows, values):
    on_both(rows, "model", **values)
    scored = on_both(rows, "job", kind="scoring", model="model")
    local, on_spark = (pd.read_parquet(str(run.folder / "score/predictions")) for run in scored)
    assert np.isfinite(local.prediction).all()
    assert_frame_equal(local, on_spark, rtol=1e-7)


@pytest.mark.parametrize(
    "values",
    [{"kind": "density", "columns": "sales"}, {"kind": "smooth", "x": "week", "y": "sales"}],
)
def test_curves(on_both, values):
    on_both(scenarios.panel(0), "curves", by="promo", **values)
