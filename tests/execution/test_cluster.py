"""A Connect server that emberfit did not start, whose executors do not have emberfit."""

import socket
import subprocess
import sys

import pytest
from tests.projects import command, environment, make_project, python_without_emberfit, spec_file

from emberfit.execution.services import LOOPBACK, Service, free_port, stop

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def url(project):
    server, port = Service("connect", project, project / "connect.log"), free_port()
    submit = (
        "spark-submit --class org.apache.spark.sql.connect.service.SparkConnectServer"
        f" --master local[2] --conf spark.ui.enabled=false --conf spark.driver.host={LOOPBACK}"
        f" --conf spark.connect.grpc.binding.address={LOOPBACK}"
        f" --conf spark.connect.grpc.binding.port={port}"
    )
    variables = environment(PYSPARK_PYTHON=python_without_emberfit(project))

    def listening():
        with socket.socket() as client:
            return client.connect_ex((LOOPBACK, port)) == 0

    server.start(submit.split(), variables, detach=True, cwd=project)
    try:
        server.wait_until(listening)
        yield f"sc://{LOOPBACK}:{port}"
    finally:
        stop([server])


def test_the_code_reaches_the_executors_and_the_runs_may_be_a_uri(project, url):
    runs = (project / "runs").as_uri()
    spec = spec_file(project, "spread")
    outcome = command("run", spec, "--spark", url, cwd=project, EMBERFIT_RUNS=runs)
    assert outcome["run_dir"].startswith(runs)
    assert max(outcome["curves"][0]["y"]) == pytest.approx(0.4, abs=0.1)


@pytest.mark.slow
def test_the_runs_may_be_on_s3(project, url, bucket):
    spec = spec_file(project, "spread")
    outcome = command("run", spec, "--spark", url, cwd=project, EMBERFIT_RUNS=f"{bucket}/runs")
    assert outcome["run_dir"].startswith(bucket)
    assert max(outcome["curves"][0]["y"]) == pytest.approx(0.4, abs=0.1)


def test_processes_share_a_session_and_move_on_when_it_is_closed(project, url):
    script = (
        "from emberfit.execution.spark.session import Workspace, connect\n"
        "spark = connect(Workspace.locate())\n"
        "print(spark.conf.get('spark.test.note', 'none'))\n"
    )

    def note(then=""):
        program, variables = [sys.executable, "-c", script + then], environment(EMBERFIT_SPARK=url)
        return subprocess.check_output(program, cwd=project, env=variables, text=True).strip()

    assert note(then="spark.conf.set('spark.test.note', 'left')") == "none"
    assert note(then="spark.stop()") == "left"
    assert note() == "none"


def test_a_run_folder_that_the_executors_do_not_see_is_refused_at_the_start(project, url):
    arguments = ("run", spec_file(project, "spread"), "--spark", url)
    message = command(*arguments, cwd=project, status=2, EMBERFIT_RUNS="memory://runs")
    assert "executors cannot use memory://runs/spread" in message
    assert "EMBERFIT_RUNS" in message


def test_an_absent_server_is_named_without_its_token(project):
    with socket.socket() as ours:  # bound but not listening, so nothing else can answer
        ours.bind((LOOPBACK, 0))
        address = f"sc://localhost:{ours.getsockname()[1]}"
        arguments = ("run", spec_file(project, "spread"), "--spark", f"{address}/;token=hush")
        message = command(*arguments, cwd=project, status=2)
    assert f"Cannot use Spark Connect at {address}" in message
    assert "hush" not in message


def test_missing_java_gets_one_line(project):
    arguments = ("run", spec_file(project, "prices"), "--airflow")
    message = command(*arguments, cwd=project, status=2, JAVA_HOME="", PATH=project)
    assert len(message.splitlines()) == 1
    assert "apt install" in message
