import numpy as np
import pandas as pd
import pytest
from tests.regression import result_of

from emberfit.registry.models import ModelRegistry
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import discard, run_pipeline, run_task


def train(workspace, source, penalty, target="y"):
    values = {
        "name": "line",
        "data": {"train": str(source), "target": target},
        "split": {"folds": 0, "test": 0.3},
        "train": {"families": {"ridge": {"regParam": penalty}}},
    }
    return run_pipeline(workspace, parse_spec(values))


def predictions(run):
    return pd.read_parquet(str(run.folder / "evaluate" / "predictions")).set_index("x")


def test_a_name_from_simulated_data_to_its_second_real_champion(cli, workspace, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.normal(size=600)})
    path = tmp_path / "rows.csv"
    rows.assign(y=3 * rows.x + random.normal(size=600)).to_csv(path, index=False)
    registry = ModelRegistry(workspace)

    assert result_of(train(workspace, "simulated:songs.txt", 0.01, "c0"), "register")["registry"][
        "promoted"
    ]
    assert "simulated data" in cli("score", "line", path, "--out", tmp_path / "o.csv", status=2)

    # The songs have no header and start with the target, so another count of columns is a shift.
    np.savetxt(tmp_path / "songs.txt", random.normal(size=(5, 14)), delimiter=",")
    scoring = ("score", "line", tmp_path / "songs.txt", "--out", tmp_path / "o.csv", "--version", 1)
    assert "14 columns, where training had 13" in cli(*scoring, status=2)

    weak = train(workspace, path, 5)
    assert registry.champion("line").number == 2

    strong = train(workspace, path, 0.01)
    tested = [predictions(run).query("split == 'test'") for run in (strong, weak)]
    errors = [np.sqrt(((rows.prediction - rows.y) ** 2).mean()) for rows in tested]
    assert result_of(strong, "register")["rules"][-1]["detail"] == (
        f"On {len(tested[0])} rows that neither learned from, its RMSE of {errors[0]:,.6g} beats "
        f"the {errors[1]:,.6g} of the champion's settings."
    )

    champion = registry.champion("line")
    assert champion.number == 3

    record = registry.client.get_run(champion.record).data
    test_rmse = result_of(strong, "evaluate")["metrics"]["test"]["rmse"]
    assert record.metrics["test.rmse"] == pytest.approx(test_rmse)
    assert record.params["family"] == "ridge"
    logged = {file.path for file in registry.client.list_artifacts(champion.record)}
    assert logged == {"manifest.json", "model", "report.html"}

    discard(strong, "register")
    run_task(strong, "register")
    assert result_of(strong, "register")["registry"]["promoted"]
    assert len(registry.versions("line")) == 3

    cli("promote", "line", 2)
    cli("undo", "line")
    discard(weak, "register")
    for task in ("register", "report"):
        run_task(weak, task)
    assert registry.champion("line") == champion
    assert "When this run ended, version 3 stayed the champion." in weak.report.read_text()
    assert "<code>emberfit promote line 2</code>" in weak.report.read_text()
    assert weak.report.read_text().count("<h2>Registry</h2>") == 1
