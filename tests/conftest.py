"""Fixtures that every test may use. One Spark serves the whole test run."""

import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from tests.object_store import bucket, point_clients_at_it, s3  # noqa: F401

from emberfit.cli import main
from emberfit.execution.local import LocalExecutor
from emberfit.execution.spark.executor import SparkExecutor
from emberfit.execution.spark.session import connect
from emberfit.workspace import Workspace

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
point_clients_at_it()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))
        if {"spark", "s3"} & set(item.fixturenames) or item.path.parent.name == "orchestration":
            item.add_marker("server")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    return connect(Workspace.locate(tmp_path_factory.mktemp("engine")))


@pytest.fixture
def workspace(tmp_path):
    return Workspace.locate(tmp_path / "home")


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.server)])
def executor(request, tmp_path):
    workspace = Workspace.locate(tmp_path / "home")
    return LocalExecutor(workspace) if request.param == "local" else SparkExecutor(workspace)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EMBERFIT_TEST_DATA")
    if not folder:
        pytest.skip("EMBERFIT_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def cli(workspace):
    """Run a command in this process, check its exit status, and return its JSON or its message."""

    def invoke(*arguments, status=0):
        arguments = [*map(str, arguments), "--home", str(workspace.home), "--json"]
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return json.loads(done.stdout) if status in (0, 3) else done.stderr

    return invoke
