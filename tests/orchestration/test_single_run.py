"""`emberfit run --airflow`, and the ways in which emberfit gets installed."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from tests.postgres import postgres  # noqa: F401
from tests.projects import command, make_project, python_without_emberfit, spec_file
from uv import find_uv_bin

from emberfit.devstack.project import STARTER, write_project


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process.cmdline())
    return found


def uv(*arguments):
    subprocess.run([find_uv_bin(), *arguments, "--quiet", "--python", sys.executable], check=True)


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with emberfit alone, installed from a wheel."""
    folder = tmp_path_factory.mktemp("installed")
    uv("build", "--wheel", "--no-build-isolation", "--out-dir", folder / "dist", STARTER)
    uv("pip", "install", "--no-deps", "--target", folder / "site", *folder.glob("dist/*.whl"))
    return folder / "site"


def test_a_wheel_makes_a_project_and_runs_its_dag(installed, tmp_path):
    python = {"PYTHONPATH": installed}
    command("init", "my project", cwd=tmp_path, **python)
    project = tmp_path / "my project"
    write_project(tmp_path / "from checkout")
    assert files_in(project) == files_in(tmp_path / "from checkout")

    arguments = ("run", "include/pipelines/smooth.yaml", "--airflow", "--set", "bandwidth=0.07")
    outcome = command(*arguments, cwd=project, **python)
    assert processes_in(project) == []
    assert outcome["curves"][0]["bandwidth"] == 0.07
    assert Path(outcome["report"]).exists()
    [log] = project.glob(".emberfit/logs/airflow-*.log")
    assert f"Filling up the DagBag from {installed}" in log.read_text()
    assert "DagRun Finished: dag_id=smooth" in log.read_text()


def test_the_demo_runs_every_family_over_connect(tmp_path):
    spec = STARTER / "include/pipelines/turbofan.yaml"
    smaller = ("--set", "split.folds=2", "--set", "train.families.tree.maxBins=4")
    outcome = command("run", spec, "--airflow", *smaller, cwd=tmp_path)
    assert processes_in(tmp_path) == []
    assert outcome["metrics"]["test"]["rmse"] < outcome["metrics"]["baseline"]["rmse"] / 2
    chosen = json.loads(Path(outcome["run_dir"], "select/manifest.json").read_text())["summary"]
    assert set(chosen["family_rmse"]) == {"mean", "glr", "tree", "lightgbm", "degradation"}


@pytest.mark.parametrize("source", ["git", "the image's archive"])
def test_other_sources_install_the_same_files(installed, tmp_path, source):
    write_project(tmp_path / "project")
    archive = tmp_path / "project/include/docker/emberfit.tar.gz"
    requirement = f"emberfit @ {archive.as_uri()}"
    if source == "git":
        subprocess.run(["tar", "-xzf", archive, "-C", tmp_path], check=True)
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "All"]):
            subprocess.run(["git", "-C", tmp_path / "emberfit", *step], check=True)
        requirement = f"emberfit @ git+{(tmp_path / 'emberfit').as_uri()}"
    options = ("--no-deps", "--no-build-isolation", "--no-cache", "--target", tmp_path / "site")
    uv("pip", "install", *options, requirement)
    for package in ("emberfit", "emberfit_starter"):
        assert files_in(tmp_path / "site" / package) == files_in(installed / package)


def test_init_keeps_what_is_there_and_makes_new_secrets(tmp_path):
    write_project(tmp_path / "one")
    write_project(tmp_path / "two")
    secrets = (tmp_path / "one/.env").read_text()
    assert secrets != (tmp_path / "two/.env").read_text()
    assert (tmp_path / "one/.env").stat().st_mode & 0o777 == 0o600

    (tmp_path / "one/dags/kernels.py").write_text("# mine")
    (tmp_path / "one/dags/scoring.py").unlink()
    assert command("init", "one", cwd=tmp_path)["written"] == ["dags/scoring.py"]
    assert (tmp_path / "one/dags/kernels.py").read_text() == "# mine"
    assert (tmp_path / "one/.env").read_text() == secrets


def test_spark_submit_ships_the_code_logs_in_and_reports_a_data_error(tmp_path, postgres):  # noqa: F811
    postgres.sql("CREATE TABLE few AS SELECT n::float8 AS a FROM generate_series(1, 50) n")
    table = {"train": postgres.jdbc_url(), "jdbc": {"table": "few", "connection": "store"}}
    project = make_project(tmp_path, spread={"data": table, "validate": {"min_rows": 1000}})
    login = {"conn_type": "generic", "login": postgres.user, "password": postgres.password}
    message = command(
        *("run", spec_file(project, "spread"), "--airflow", "--spark", "submit:cluster"),
        cwd=project,
        status=2,
        AIRFLOW_CONN_CLUSTER=json.dumps({"conn_type": "spark", "host": "local[2]"}),
        AIRFLOW_CONN_STORE=json.dumps(login),
        PYSPARK_DRIVER_PYTHON=sys.executable,
        PYSPARK_PYTHON=python_without_emberfit(tmp_path),
        SPARK_LOCAL_IP="127.0.0.1",
    )
    assert "1,000" in message
    assert "Traceback" not in message
    [run] = project.glob(".emberfit/runs/spread/*")
    sources = json.loads((run / "ingest/manifest.json").read_text())["summary"]["sources"]
    assert sources["train"]["rows"]["kept"] == 50
    assert (run / "report.html").exists()
    for file in files_in(project / ".emberfit"):
        assert postgres.password.encode() not in (project / ".emberfit" / file).read_bytes()
    assert processes_in(project) == []
