"""The compose file: its policy, and its services at work as local processes."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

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

from emberfit.devstack.project import write_project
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
        assert ("healthcheck" in service) == (service["restart"] != "no")
        assert ("user" in service) == (name == "postgres")  # so no umask keeps the others apart
        assert all(port["host_ip"] == LOOPBACK for port in service.get("ports", []))
    assert "ports" not in services["spark-connect"]
    assert len({service["image"] for name, service in services.items() if name != "postgres"}) == 1


def test_it_does_not_start_without_its_secrets(project):
    secrets = [line.partition("=")[0] for line in (project / ".env").read_text().splitlines()[1:]]
    assert len(secrets) == 5
    for secret in secrets:
        with pytest.raises(subprocess.CalledProcessError):
            resolved_services(project, **{secret: ""})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as the image's user")
def test_it_does_not_start_on_files_that_its_user_cannot_read(project):
    command = resolved_services(project)["check-mounts"]["command"]
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder))
        Path(folder).chmod(0o755)

        def complaint():
            done = subprocess.run(command, cwd=folder, user=50000, group=50000, capture_output=True)
            assert bool(done.returncode) == bool(done.stderr)
            return done.stderr.decode()

        for closed in ("include/docker/databases.sql", "dags", "data"):
            Path(folder, closed).chmod(0o700)  # as under umask 077
            message, _, remedy = complaint().partition("Run: ")
            assert f"cannot read {closed}." in message
            subprocess.run(remedy.split(), cwd=folder, check=True)
            assert not complaint()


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


@pytest.mark.slow
def test_a_restarted_master_takes_its_application_back(compose):
    def running():
        state = fetch(compose, "http://spark-master:8081/json/")
        apps = [app["id"] for app in state["activeapps"] if app["state"] == "RUNNING"]
        return state["status"] == "ALIVE" and apps

    before = wait_for(running, seconds=120)
    compose.kill("spark-master")
    compose.start("spark-master")
    wait_for(lambda: compose.is_ready("spark-master"))
    assert wait_for(running, seconds=120) == before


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
