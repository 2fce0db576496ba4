"""One `emberfit up`, with its real scheduler and Spark Connect, serves every test here."""

import io
import json
import re
import shutil
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import matplotlib.image
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from tests.monitoring.rows import shop_days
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
from emberfit.registry.models import ModelRegistry
from emberfit.spec.load import load_spec
from emberfit.stages.order import tasks
from emberfit.stages.runner import result, run_pipeline
from emberfit.workspace import Workspace

UPSTREAM = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset

with DAG("upstream"):
    EmptyOperator(task_id="load", outlets=[Asset("readings", "s3://lake/readings")])
"""
AWAITING = {
    "by_name": "readings",
    "by_uri": "s3://lake/readings/",
    "in_full": {"name": "readings", "uri": "s3://lake/readings"},
}
SALES = {"train": "../../data/sales/*.csv"}
MONITORED = {
    "sales": {
        "data": SALES | {"target": "y", "key": ["day", "shop"]},
        "train": {"families": {"ridge": {}}},
        "schedule": {"assets": "sales_off"},
    },
    "sales_scoring": {"kind": "scoring", "model": "sales", "data": {"train": "../../data/due.csv"}},
    "sales_monitor": {"kind": "monitor", "model": "sales", "data": SALES, "on_alert": "sales_off"},
}

expect.set_options(timeout=180_000)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    stopping = SPECS["spread"] | {"data": {"train": "absent.csv"}}  # which spares their work
    make_project(
        folder,
        prices={"schedule": {"cron": "@yearly"}},
        killed=SPECS["prices"],
        broken={"data": {"trian": "rows.csv"}},
        houses=SPECS["prices"] | {"registry": {"uri": f"sqlite:///{folder}/elsewhere.db"}},
        houses_scoring=SPECS["prices_scoring"] | {"model": "houses"},
        **{name: stopping | {"schedule": {"assets": own}} for name, own in AWAITING.items()},
        **MONITORED,
    )
    (folder / "dags/upstream.py").write_text(UPSTREAM)
    return folder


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


@pytest.fixture(scope="module")
def admin(browser, stack):
    return page_of(browser, stack, "admin")


@pytest.fixture(scope="module")
def houses(stack, api, project):
    """The registry that the spec names, with three versions of which the first is the champion."""
    for penalty in (0.1, 1, 3):
        families = {"train.families": {"ridge": {"regParam": penalty}}}
        spec = load_spec(spec_file(project, "houses"), families)
        run_pipeline(stack.workspace, spec)
    wait_for_dag(api, "houses")
    wait_for_dag(api, "houses_scoring")
    return ModelRegistry(stack.workspace, spec.registry.uri)


def page_of(browser, stack, user=None):
    size = {"width": 1600, "height": 1000}
    # An emulated colour scheme would reach into frames, past Airflow's theme.
    context = browser.new_context(locale="en-US", viewport=size, color_scheme="null")
    context.set_default_timeout(180_000)
    page = context.new_page()
    if user:
        page.goto(stack.url)
        page.locator("input[name=username]").fill(user)
        page.locator("input[name=password]").fill(stack.passwords[user])
        page.locator("button[type=submit]").click()
        page.wait_for_url(lambda url: "/auth/" not in url)
    return page


def submit(page, address, **fields):
    """Send a form from whatever the page shows, and return the status of the answer."""
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())
    page.set_content(f'<form method="post" action="{address}">{inputs}<button>Go</button></form>')
    with page.expect_navigation() as navigation:
        page.get_by_role("button").click()
    return navigation.value.status


def lightness(locator):
    return matplotlib.image.imread(io.BytesIO(locator.screenshot()))[..., :3].mean()


def asset_named(api, name):
    return next(own for own in api.get("/assets").json()["assets"] if own["name"] == name)["id"]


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
    announced = {"asset_id": asset_named(api, "emberfit://champion/prices")}
    assert api.get("/assets/events", params=announced).json()["total_entries"] == 2


def test_scoring_monitoring_and_retraining_promote_a_new_champion(stack, api, project, admin):
    rows = shop_days(days=100, shift=40)
    (project / "data/sales").mkdir()
    rows[:1000].to_csv(project / "data/sales/early.csv", index=False)
    rows[1000:].drop(columns="y").to_csv(project / "data/due.csv", index=False)
    run_pipeline(stack.workspace, load_spec(spec_file(project, "sales")))
    scoring = ended_run(api, "sales_scoring", dag_run_id=trigger(api, "sales_scoring"))
    assert scoring["state"] == "success"
    for dag, is_paused in (("sales_scoring", True), ("sales", False)):
        api.patch(f"/dags/{dag}", json={"is_paused": is_paused}).raise_for_status()

    rows[1000:].to_csv(project / "data/sales/late.csv", index=False)
    run_id = trigger(api, "sales_monitor")
    assert ended_run(api, "sales_monitor", dag_run_id=run_id)["state"] == "failed"
    states = {n: own["state"] for n, own in task_instances(api, "sales_monitor", run_id).items()}
    assert (states["report"], states["alert"], states["check"]) == ("success", "success", "failed")
    admin.goto(f"{stack.url}/emberfit/models/sales")
    expect(admin.locator("main")).to_contain_text("Version 1 of sales is worse than training")
    admin.get_by_role("link", name="Open its findings").click()
    expect(admin.locator(".verdict")).to_contain_text("predictions are too low")

    assert ended_run(api, "sales", run_type="asset_triggered")["state"] == "success"
    assert ModelRegistry(stack.workspace).champion("sales").number == 2

    run_id = trigger(api, "sales_monitor")  # the same rows must not start retraining again
    assert ended_run(api, "sales_monitor", dag_run_id=run_id)["state"] == "success"
    assert task_instances(api, "sales_monitor", run_id)["alert"]["state"] == "skipped"
    alerted = {"asset_id": asset_named(api, "sales_off")}
    assert api.get("/assets/events", params=alerted).json()["total_entries"] == 1


def test_an_asset_that_another_dag_declares_starts_runs(api):
    for dag in ("upstream", *AWAITING):
        wait_for_dag(api, dag)
        api.patch(f"/dags/{dag}", json={"is_paused": False}).raise_for_status()
    api.post("/dags/upstream/dagRuns", json={"logical_date": None}).raise_for_status()
    for dag in AWAITING:
        assert ended_run(api, dag)["run_type"] == "asset_triggered"
    assert api.get("/dagWarnings").json()["dag_warnings"] == []


def test_a_user_triggers_a_run_from_the_form_and_opens_its_report(stack, api, admin):
    wait_for_dag(api, "spread")
    admin.goto(f"{stack.url}/dags/spread")
    admin.get_by_role("button", name="Trigger").first.click()
    admin.locator("[name=element_columns]").fill("b\na\n")
    admin.locator("[name=element_bandwidth]").fill("1.234")
    admin.get_by_role("dialog").get_by_role("button", name="Trigger").click()
    admin.wait_for_url("**/runs/*")
    ended = ended_run(api, "spread", triggered_by="ui")
    assert ended["state"] == "success"
    run = opened(stack.workspace, "spread", ended["dag_run_id"])
    assert run.spec.columns == ["b", "a"]
    assert run.manifest.trigger.overridden == ["columns", "bandwidth"]

    run_page, report = (
        f"{stack.url}/dags/spread/runs/{ended['dag_run_id']}",
        admin.frame_locator("iframe"),
    )
    for address in (run_page, f"{run_page}/tasks/report"):
        admin.goto(address)
        admin.get_by_role("link", name="Report", exact=True).click()
        expect(report.locator("body")).to_contain_text("1.234")
    with admin.context.expect_page() as opening:
        admin.get_by_role("link", name="Open report at full size").click()
    expect(opening.value.locator("main")).to_contain_text("1.234")
    opening.value.close()

    plot = report.locator(".plot").first
    assert lightness(plot) > 0.8
    admin.evaluate("localStorage.theme = 'dark'")  # Airflow's own setting, on a light desktop
    admin.reload()
    assert lightness(plot) < 0.3


def test_an_editor_promotes_and_undoes_on_the_model_tab(stack, api, admin, houses):
    admin.goto(f"{stack.url}/dags/houses")
    admin.get_by_role("link", name="Model", exact=True).click()
    tab = admin.frame_locator("iframe")
    verdict = tab.locator(".verdict")
    expect(verdict).to_contain_text(re.compile("Version 1 is the champion.*beats the base", re.S))
    for version in houses.versions("houses"):
        error = houses.read_record(version).metrics["test.rmse"]
        expect(tab.locator("tbody tr").nth(3 - version.number)).to_contain_text(f"{error:.4g}")

    tab.get_by_role("button", name="Promote version 3").click()
    expect(verdict).to_contain_text(re.compile("Version 3 is the champion.*by admin", re.S))
    assert houses.champion("houses").number == 3
    tab.get_by_role("link", name="Report").last.click()
    expect(tab.get_by_role("status")).to_contain_text("The champion is now version 3.")

    admin.reload()
    tab.get_by_role("button", name="Undo").click()
    expect(verdict).to_contain_text("Version 1 is the champion")
    announced = {"asset_id": asset_named(api, "emberfit://champion/houses")}
    assert api.get("/assets/events", params=announced).json()["total_entries"] == 2

    houses.promote(houses.version("houses", 2), "", houses.champion("houses"))  # behind its back
    tab.get_by_role("button", name="Undo").click()
    expect(tab.get_by_role("status")).to_contain_text("has changed meanwhile, to version 2")
    assert houses.champion("houses").number == 2


def test_no_login_no_right_or_another_sites_form_changes_nothing(stack, browser, admin, houses):
    address, before = f"{stack.url}/emberfit/models/houses", houses.champion("houses")
    admin.goto(address)
    token = admin.locator("[name=token]").input_value()
    actions = [{"champion": before.number} | own for own in ({"promote": 3}, {"undo": "true"})]

    stranger = page_of(browser, stack)
    assert stranger.goto(address).status == 401
    viewer = page_of(browser, stack, "viewer")
    viewer.goto(address)
    expect(viewer.locator(".verdict")).to_contain_text("for those who may edit this DAG")
    assert viewer.get_by_role("button").count() == 0

    # Another site's form has no token. From a page of Airflow's own, it surely has the cookie.
    for page, sent, status, words in [
        (stranger, token, 401, "Log in"),
        (viewer, token, 403, "may edit the DAG"),
        (admin, "", 403, "is not ours"),
        (admin, token[::-1], 403, "is not ours"),
    ]:
        for action in actions:
            page.goto(f"{stack.url}/api/v2/version")
            assert submit(page, address, token=sent, **action) == status
            expect(page.get_by_role("status")).to_contain_text(words)
    assert houses.champion("houses") == before

    admin.goto(f"{stack.url}/api/v2/version")
    assert submit(admin, address.replace("houses", "prices"), token=token, undo="true") == 403
    assert admin.goto(address.replace("houses", "spread")).status == 404


def test_a_bad_value_in_the_form_is_in_the_report_tab_and_ends_the_log(stack, api):
    run_id, message = trigger(api, "spread", bandwidth=-1), "must be a finite number above 0"
    assert ended_run(api, "spread", dag_run_id=run_id)["state"] == "failed"
    assert message in api.get(f"{stack.url}/emberfit/reports/spread/{run_id}").text
    log = api.get(f"/dags/spread/dagRuns/{run_id}/taskInstances/ingest/logs/1").json()["content"]
    *_, last = (line["event"] for line in log if not line["event"].startswith("::"))
    assert last == f"In the trigger form: bandwidth: {message}, not -1.0."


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
    asked = (datetime.now(UTC) - timedelta(days=2)).isoformat()  # as if it had waited in a queue
    request = {"logical_date": asked, "run_after": asked, "conf": {"train": str(file)}}
    wait_for_dag(api, "spread")
    api.patch("/dags/spread", json={"is_paused": False}).raise_for_status()
    run_id = api.post("/dags/spread/dagRuns", json=request).json()["dag_run_id"]
    assert ended_run(api, "spread", dag_run_id=run_id)["state"] == "failed"
    assert task_instances(api, "spread", run_id)["ingest"]["try_number"] == 1
    assert "&lt;late&gt;.csv" in api.get(f"{stack.url}/emberfit/reports/spread/{run_id}").text
    assert not opened(stack.workspace, "spread", run_id).manifest.trigger.backfill

    def clear(*task_ids):
        chosen = {"dag_run_id": run_id, "task_ids": task_ids, "include_downstream": True}
        options = {"dry_run": False, "only_failed": False}
        api.post("/dags/spread/clearTaskInstances", json=chosen | options).raise_for_status()
        assert ended_run(api, "spread", dag_run_id=run_id)["state"] == "success"

    shutil.copy(project / "data/rows.csv", file)
    clear("ingest")
    run = opened(stack.workspace, "spread", run_id)
    assert run.manifest.trigger.backfill
    assert "notice bad" not in api.get(f"{stack.url}/emberfit/reports/spread/{run_id}").text
    report = run.report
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
