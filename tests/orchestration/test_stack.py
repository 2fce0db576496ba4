"""One `emberfit up`, with its real scheduler and Spark Connect, serves every test here."""

import json
import shutil
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from tests.projects import (
    SPECS,
    assert_same_result,
    command,
    ended_run,
    environment,
    folder_of,
    make_project,
    opened,
    spec_file,
    task_instances,
    trigger,
    wait_for,
    wait_for_dag,
)

from emberfit.devstack.stack import Stack, announce_champion
from emberfit.execution.services import LOOPBACK, free_port
from emberfit.execution.spark.server import ConnectServer
from emberfit.spec.load import load_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import result
from emberfit.workspace import Workspace


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(
        tmp_path_factory.mktemp("project"),
        prices={"schedule": {"cron": "@yearly"}},
        killed=SPECS["prices"],
        broken={"data": {"trian": "rows.csv"}},
    )


@pytest.fixture(scope="module")
def stack(project):
    try:
        printed = command("up", "--port", free_port(), "--spark-port", free_port(), cwd=project)
        stack = Stack(Workspace.locate(project / ".emberfit"))
        assert (printed["url"], printed["password"]) == (stack.url, stack.password)
        yield stack
    finally:
        processes = processes_of(Stack(Workspace.locate(project / ".emberfit")))
        command("down", cwd=project)
    assert [each for each in processes if each.is_running() and each.status() != "zombie"] == []


@pytest.fixture(scope="module")
def api(stack):
    with stack.api() as client:
        yield client


def processes_of(stack):
    return [process for service in stack.services for process in service.processes()]


def test_everything_listens_on_loopback_only(stack):
    ours = {process.pid for process in processes_of(stack)}
    sockets = [each for each in psutil.net_connections() if each.pid in ours]
    listening = [each.laddr.ip for each in sockets if each.status == "LISTEN"]
    assert len(listening) >= 2
    assert {address.removeprefix("::ffff:") for address in listening} == {LOOPBACK}


def test_connect_refuses_a_client_without_its_token(stack, project):
    address = ConnectServer(stack.workspace).url.partition("/;")[0]
    arguments = ("run", spec_file(project, "spread"), "--spark", address, "--home", "elsewhere")
    assert "authentication token" in command(*arguments, cwd=project, status=2)


def test_a_port_in_use_is_named(project):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        message = command("up", "--port", port, "--home", "other", cwd=project, status=2)
    assert f"port {port}: address already in use" in message


def test_a_broken_spec_is_an_import_error(api):
    [error] = wait_for(lambda: api.get("/importErrors").json()["import_errors"])
    assert "broken.yaml: data: unknown key 'trian'" in error["stack_trace"]


def test_the_schedule_starts_a_run_whose_champion_starts_scoring(stack, api, local_result):
    for dag in ("prices_scoring", "prices"):
        wait_for_dag(api, dag)
        api.patch(f"/dags/{dag}", json={"is_paused": False}).raise_for_status()

    training = ended_run(api, "prices", run_type="scheduled")
    assert training["state"] == "success"
    run = opened(stack.workspace, "prices", training["dag_run_id"])
    interval = run.manifest.trigger
    assert interval.end - interval.start >= timedelta(days=365)
    assert interval.overridden == []

    scoring = ended_run(api, "prices_scoring", run_type="asset_triggered")
    assert scoring["state"] == "success"
    scored = result(opened(stack.workspace, "prices_scoring", scoring["dag_run_id"]))
    assert (scored["rows"], scored["model_version"]) == (400, 1)
    rows = pd.read_parquet(scored["out"])
    assert rows["prediction"].corr(3 * rows["a"] - 2 * rows["b"]) > 0.99
    assert_same_result(result(run), local_result("prices"))

    api.patch("/dags/prices_scoring", json={"is_paused": True}).raise_for_status()
    announce_champion(stack.workspace, "prices")
    assert api.get("/assets/events").json()["total_entries"] == 2


def test_a_user_triggers_a_run_from_the_form_and_opens_its_report(stack, api):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    wait_for_dag(api, "spread")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(locale="en-US", viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(180_000)
        page.goto(stack.url)
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(stack.password)
        page.locator("button[type=submit]").click()
        page.wait_for_url(lambda url: "/auth/" not in url)

        page.goto(f"{stack.url}/dags/spread")
        page.get_by_role("button", name="Trigger").first.click()
        page.locator("[name=element_bandwidth]").fill("1.234")
        page.get_by_role("dialog").get_by_role("button", name="Trigger").click()
        page.wait_for_url("**/runs/*")
        run = ended_run(api, "spread", triggered_by="ui")
        assert run["state"] == "success"

        run_page = f"{stack.url}/dags/spread/runs/{run['dag_run_id']}"
        for address in (run_page, f"{run_page}/tasks/report"):
            page.goto(address)
            page.get_by_role("link", name="Report", exact=True).click()
            report = page.frame_locator("iframe").locator("body")
            expect(report).to_contain_text("1.234", timeout=180_000)
    assert opened(stack.workspace, "spread", run["dag_run_id"]).manifest.trigger.overridden == [
        "bandwidth"
    ]


def test_reports_need_a_login_and_stay_inside_the_run_folders(stack, api, project):
    folder = folder_of(stack.workspace, "notes", "one")
    folder.mkdir(parents=True)
    (folder / "report.html").write_text("<p>findings</p>")
    address = f"{stack.url}/emberfit/reports/notes/one"
    assert httpx.get(address, trust_env=False).status_code == 401
    page = api.get(address)
    assert page.text == "<p>findings</p>"
    assert page.headers["content-security-policy"].startswith("sandbox;")

    (folder / "report.html").unlink()
    Path(folder / "report.html").symlink_to(project / "data/rows.csv")
    assert api.get(address).status_code == 404
    assert api.get(f"{stack.url}/emberfit/reports/%2E%2E/one").status_code == 422


def test_a_data_error_is_not_retried_and_a_cleared_task_runs_again(stack, api, project):
    file = project / "data/<late>.csv"
    file.write_text("other\n1\n2\n")
    run_id = trigger(api, "spread", train=str(file))
    assert ended_run(api, "spread", dag_run_id=run_id)["state"] == "failed"
    assert task_instances(api, "spread", run_id)["ingest"]["try_number"] == 1
    assert "&lt;late&gt;.csv" in api.get(f"{stack.url}/emberfit/reports/spread/{run_id}").text

    def clear(*task_ids):
        chosen = {"dag_run_id": run_id, "task_ids": task_ids, "include_downstream": True}
        options = {"dry_run": False, "only_failed": False}
        api.post("/dags/spread/clearTaskInstances", json=chosen | options).raise_for_status()
        assert ended_run(api, "spread", dag_run_id=run_id)["state"] == "success"

    shutil.copy(project / "data/rows.csv", file)
    clear("ingest")
    report = opened(stack.workspace, "spread", run_id).report
    report.write_text("stale")
    clear("report")
    assert "<svg" in report.read_text()


def test_killed_in_each_task_a_run_shows_no_part_and_resumes(stack, project, local_result):
    spec, script = spec_file(project, "killed"), Path(__file__).with_name("killing.py")
    without_java = {"JAVA_HOME": project}  # so the work can only be done by the stack's engine
    printed = subprocess.check_output(
        [sys.executable, script, spec], cwd=project, env=environment(**without_java)
    )
    seen, order = json.loads(printed.splitlines()[-1]), tasks(load_spec(spec))
    written = seen[order[-1]]
    for position, task in enumerate(order):
        assert seen[task] == {earlier: written[earlier] for earlier in order[:position]}

    outcome = command("run", spec, cwd=project, **without_java)
    [folder] = (project / ".emberfit/runs/killed").iterdir()
    assert outcome["run_dir"] == str(folder)
    assert not list(folder.glob("_draft*"))
    assert_same_result(outcome, local_result("prices"))
