import pytest

from emberfit.errors import SpecError
from emberfit.registry.gate import VersionTags
from emberfit.registry.models import ModelRegistry
from emberfit.spec.load import parse_spec


@pytest.fixture
def registry(workspace, tmp_path_factory):
    """Versions 1 to 3 of `price`, one on simulated data, and one of another target."""
    registry = ModelRegistry(workspace)
    models = [*[VersionTags("y", False)] * 3, VersionTags("y", True), VersionTags("z", False)]
    for at, model in enumerate(models, 1):
        params = {"family": "ridge", "params.regParam": at}
        record = registry.record("price", f"run {at}", str(at), params, {"test.rmse": 10 / at})
        registry.add_version(
            "price", record, f"/runs/{at}", model, str(tmp_path_factory.mktemp("model"))
        )
    return registry


def test_undo_retraces_the_promotions(cli, registry):
    for version in (1, 2, 1, 1, 3):
        assert cli("promote", "price", version)["champion"] == version
    assert [cli("undo", "price")["champion"] for _ in range(4)] == [1, 2, 1, None]
    assert "no promotion to undo" in cli("undo", "price", status=2)


def test_runs_are_listed_and_compared(cli, registry):
    cli("promote", "price", 2)
    listed = cli("runs")["runs"]
    assert [run["version"] for run in listed if run["champion"]] == [2]
    assert [run["simulated"] for run in listed] == [False, False, False, True, False]
    compared = cli("compare", "price", 1)["runs"]
    assert [run["metrics"]["test.rmse"] for run in compared] == [5, 10]


def test_user_errors_name_the_way_out(cli, registry):
    assert "emberfit promote price" in cli("compare", "price", 1, status=2)
    cli("promote", "price", 1)
    assert "simulated data" in cli("promote", "price", 4, status=2)
    assert "another name" in cli("promote", "price", 5, status=2)
    assert "no version 9" in cli("promote", "price", 9, status=2)
    assert "Did you mean 'price'" in cli("runs", "pri'ce", status=2)
    assert registry.champion("price").number == 1


def test_a_retried_run_is_recorded_once(registry):
    record = registry.record("price", "run 1", "1", {}, {})
    assert registry.version_of("price", record).number == 1


def test_a_password_stays_out_of_the_spec():
    values = {"name": "a", "data": {"train": "a.csv", "target": "y"}}
    with pytest.raises(SpecError, match="MLFLOW_TRACKING_URI") as refused:
        parse_spec(values | {"registry": {"uri": "postgresql://me:hunter2@localhost/mlflow"}})
    assert "hunter2" not in str(refused.value)
