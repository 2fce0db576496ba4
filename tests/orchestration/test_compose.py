"""The compose file: its policy, and its services at work as local processes."""

import shutil
import subprocess

import httpx
import pytest
from tests.orchestration.local_compose import LocalCompose, resolved_services
from tests.postgres import running_postgres
from tests.projects import (
    assert_same_result,
    ended_run,
    folder_of,
    make_project,
    opened,
    task_instances,
    trigger,
    wait_for,
)

from emberfit.devstack.stack import api_client
from emberfit.execution.services import LOOPBACK
from emberfit.stages.runner import result
from emberfit.workspace import Workspace


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    impatient = {"schedule": {"retry_delay_minutes": 0}}
    wider = impatient | {"train": {"families": {"ridge": {}, "linear": {}, "lasso": {}}}}
    return make_project(tmp_path_factory.mktemp("project"), prices=wider, spread=impatient)


@pytest.fixture(scope="module")
def compose(project):
    with running_postgres() as postgres:
        compose = LocalCompose(project, postgres)
        try:
            compose.up()
            yield compose
        finally:
            compose.down()


@pytest.fixture(scope="module")
def api(compose):
    password = compose.variables("airflow-init")["AIRFLOW_ADMIN_PASSWORD"]
    with api_client(compose.local("http://airflow-api-server:8080"), password) as client:
        yield client


@pytest.fixture(scope="module")
def state(compose):
    return Workspace.locate(compose.variables("airflow-scheduler")["EMBERFIT_HOME"])


def fetch(compose, url, **params):
    return httpx.get(compose.local(url), params=params, timeout=60, trust_env=False).json()


def test_the_services_keep_to_the_policy(project):
    services = resolved_services(project)
    for name, service in services.items():
        assert ("healthcheck" in service) == (name != "airflow-init")
        assert all(port["host_ip"] == LOOPBACK for port in service.get("ports", []))
    assert "ports" not in services["spark-connect"]
    assert len({service["image"] for name, service in services.items() if name != "postgres"}) == 1


def test_it_does_not_start_without_its_secrets(project):
    secrets = [line.partition("=")[0] for line in (project / ".env").read_text().splitlines()[1:]]
    assert len(secrets) == 5
    for secret in secrets:
        with pytest.raises(subprocess.CalledProcessError):
            resolved_services(project, **{secret: ""})


def test_hadolint_passes(project):
    if not shutil.which("hadolint"):
        pytest.skip("hadolint is not installed")
    subprocess.run(["hadolint", project / "include/docker/Dockerfile"], check=True)


def test_regression_equals_local_mode_though_a_worker_dies(compose, api, state, local_result):
    run_id = trigger(api, "prices", families=["ridge", "linear"])
    folder = folder_of(state, "prices", run_id)
    wait_for(lambda: any(folder.glob("*split*/*")), pause=0.05)  # while the split is being written
    master = "http://spark-master:8081/json/"
    assert [worker["coresused"] for worker in fetch(compose, master)["workers"]] == [2, 2]
    compose.kill("spark-worker")
    assert not (folder / "evaluate").exists()

    assert ended_run(api, "prices", dag_run_id=run_id)["state"] == "success"
    assert task_instances(api, "prices", run_id)["train_lasso"]["state"] == "skipped"
    assert fetch(compose, master)["aliveworkers"] == 1
    assert_same_result(result(opened(state, "prices", run_id)), local_result("prices"))
    champion = fetch(
        compose,
        "http://mlflow:5000/api/2.0/mlflow/registered-models/alias",
        name="prices",
        alias="champion",
    )
    assert champion["model_version"]["version"] == "1"


def test_density_equals_local_mode_though_the_driver_dies(compose, api, state, local_result):
    run_id = trigger(api, "spread")
    folder = folder_of(state, "spread", run_id)
    wait_for(lambda: any(folder.glob("_draft-density-*")), pause=0.02)
    compose.kill("spark-connect")
    assert not (folder / "density").exists()
    ingested = (folder / "ingest/manifest.json").stat().st_mtime_ns
    compose.start("spark-connect")

    assert ended_run(api, "spread", dag_run_id=run_id)["state"] == "success"
    assert (folder / "ingest/manifest.json").stat().st_mtime_ns == ingested
    assert_same_result(result(opened(state, "spread", run_id)), local_result("spread"))
