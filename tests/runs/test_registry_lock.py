"""Deployments that share a registry, and nothing else, take turns."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import httpx
import pytest
from tests.postgres import postgres  # noqa: F401
from tests.projects import environment

from emberfit.errors import UserError
from emberfit.execution.services import LOOPBACK, Service, free_port, python_module, stop
from emberfit.registry import lock
from emberfit.registry.gate import VersionTags
from emberfit.registry.models import ModelRegistry
from emberfit.workspace import Workspace

DEPLOYMENTS = 4
SERVED = [pytest.mark.server, pytest.mark.slow]


@pytest.fixture(
    params=[
        "sqlite",
        pytest.param("postgresql", marks=pytest.mark.server),
        pytest.param("http", marks=SERVED),
    ]
)
def uri(request, workspace, tmp_path):
    if request.param == "postgresql":
        server, database = request.getfixturevalue("postgres"), f"registry_{free_port()}"
        server.sql(f"CREATE DATABASE {database}")
        yield server.url(database, "postgresql+psycopg")
    elif request.param == "sqlite":
        yield ModelRegistry(workspace).client.tracking_uri
    else:
        port, service = free_port(), Service("mlflow", tmp_path, tmp_path / "mlflow.log")
        options = ("--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db", "--workers", "1")
        command = python_module("mlflow", "server", "--host", LOOPBACK, "-p", str(port), *options)
        quiet = environment(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_SERVER_ENABLE_JOB_EXECUTION=0)
        service.start(command, quiet, detach=True, cwd=tmp_path)
        try:
            service.wait_until(lambda: answers(f"http://{LOOPBACK}:{port}/health"))
            yield f"http://{LOOPBACK}:{port}"
        finally:
            stop([service])


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_of_rivals_for_one_champions_place_one_wins(uri, tmp_path, monkeypatch):
    homes = [Workspace.locate(tmp_path / str(at)) for at in range(DEPLOYMENTS)]
    registries = [ModelRegistry(home, uri) for home in homes]
    (empty := tmp_path / "model").mkdir()
    versions = [
        own.add_version(
            "price", own.record("price", "", str(at), {}, {}), "", VersionTags("y", False), empty
        )
        for at, own in enumerate(registries)
    ]
    first, together = registries[0], Barrier(DEPLOYMENTS)

    def race(act):
        def wins(registry, version):
            together.wait()
            try:
                act(registry, version)
            except UserError as error:
                assert "has changed meanwhile" in str(error)  # noqa: PT017
                return False
            return True

        with ThreadPoolExecutor(DEPLOYMENTS) as pool:
            won = list(pool.map(wins, registries, versions))
        assert sum(won) == 1
        return versions[won.index(True)]

    winner = race(lambda registry, version: registry.promote(version, "", None))
    assert first.champion("price") == winner

    killed = lock.locked(first.client, "price")
    killed.__enter__()  # and never left
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.5)
    race(lambda registry, _: registry.undo("price", "", winner))
    assert first.champion("price") is None
    assert [model.name for model in first.client.search_registered_models()] == ["price"]
