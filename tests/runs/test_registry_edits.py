"""What people do to a registry in MLflow's own UI, through the calls that the UI makes."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from tests.regression import result_of

from emberfit.registry.history import History
from emberfit.registry.models import CHAMPION, ModelRegistry
from emberfit.report import model
from emberfit.spec.load import parse_spec
from emberfit.stages import register
from emberfit.stages.runner import discard, run_pipeline, run_task


@pytest.fixture
def rows(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    columns = {"x": x, "तापमान": x**2, "w" * 260: x**3, "y": 3 * x + noise}
    pd.DataFrame(columns).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


@pytest.fixture
def train(workspace, rows):
    def run(penalty, **data):
        values = {
            "name": "line",
            "data": {"train": str(rows), "target": "y"} | data,
            "split": {"folds": 0, "test": 0.3},
            "train": {"families": {"ridge": {"regParam": penalty}}},
        }
        return run_pipeline(workspace, parse_spec(values))

    return run


@pytest.fixture
def registry(workspace):
    return ModelRegistry(workspace)


def model_page(registry):
    return model.render(History.read(registry, "line"), "token")


@pytest.mark.parametrize("column", ["तापमान", "w" * 260], ids=["marks", "long"])
def test_any_column_name_may_be_a_key_of_the_spec(train, cli, column):
    train(1, types={column: "number"})
    assert column in cli("runs")["runs"][0]["params"]["spec.data.types"]


def test_a_run_that_is_overtaken_is_judged_against_the_new_champion(train, cli, monkeypatch):
    train(0.01), train(9)
    cli("promote", "line", 2)
    compare = register.compare

    def overtaken(*arguments):
        cli("promote", "line", 1)
        return compare(*arguments)

    monkeypatch.setattr(register, "compare", overtaken)
    decision = result_of(train(3), "register")["registry"]  # beats version 2, but not 1
    assert (decision["promoted"], decision["champion"]) == (False, 1)


def test_a_deleted_experiment_comes_back(train, registry, cli):
    train(3)
    registry.client.delete_experiment(registry.client.get_experiment_by_name("line").experiment_id)
    train(0.01)
    assert [run["champion"] for run in cli("runs")["runs"]] == [False, True]


def test_a_version_whose_run_is_erased_is_listed_and_never_used(train, registry, cli, rows):
    from mlflow.cli import cli as mlflow

    train(3), train(0.01)
    record = registry.version("line", 1).record
    registry.client.delete_run(record)
    uri = registry.client.tracking_uri
    erasing = ("gc", "--backend-store-uri", uri, "--run-ids", record)
    CliRunner().invoke(mlflow, erasing, env={"MLFLOW_TRACKING_URI": uri}, catch_exceptions=False)
    assert [bool(run["metrics"]) for run in cli("runs")["runs"]] == [False, True]
    assert "erased" in cli("promote", "line", 1, status=2)
    assert "deleted" in cli("undo", "line", status=2)
    scoring = ("score", "line", rows, "--out", rows.with_name("out.csv"), "--version", 1)
    assert "erased" in cli(*scoring, status=2)


def test_undo_and_the_report_pass_over_deleted_versions(train, registry, cli):
    runs = [train(penalty) for penalty in (9, 3, 0.01)]
    registry.client.delete_model_version("line", "2")
    discard(runs[1], "report")
    run_task(runs[1], "report")
    assert cli("undo", "line")["champion"] == 1

    cli("promote", "line", 3)
    registry.client.delete_model_version("line", "3")
    assert "Version 1 becomes the champion again" in model_page(registry)
    assert cli("undo", "line")["champion"] == 1


def test_a_version_registered_by_hand_is_listed_and_left_alone(train, registry, cli, rows):
    assert "has no versions yet" in model_page(registry)
    train(3)
    registry.client.create_model_version("line", rows.parent.as_uri(), tags={"by": "ana"})
    assert "by hand" in cli("runs")["runs"][1]["decision"]
    assert "by hand" in cli("promote", "line", 2, status=2)
    assert "Promote version" not in model_page(registry)

    registry.client.set_registered_model_alias("line", CHAMPION, "2")
    assert "by hand" in cli("score", "line", rows, "--out", rows.with_name("out.csv"), status=2)
    decision = result_of(train(0.01), "register")["registry"]
    assert (decision["promoted"], decision["champion"]) == (False, 2)
    for words in ("cannot score", "No reason is on record", "Promote version 3"):
        assert words in model_page(registry)
    assert cli("promote", "line", 3)["champion"] == 3
