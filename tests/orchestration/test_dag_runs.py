"""What a DAG run asks of a pipeline, with plain objects in place of Airflow's."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.projects import ROWS, make_project, spec_file

from emberfit.errors import SpecError, UserError
from emberfit.orchestration import form
from emberfit.orchestration.dag_runs import open_run, trigger_of
from emberfit.orchestration.names import folder_name
from emberfit.spec.load import load_spec
from emberfit.stages.order import tasks
from emberfit.storage.result import StageResult

NOW = datetime(2026, 5, 2, tzinfo=UTC)
DAY = timedelta(days=1)
WINDOW = {"last": "interval", "column": "day", "timezone": "Asia/Tokyo"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("EMBERFIT_HOME", str(tmp_path / "home"))
    return make_project(tmp_path, spread={"data": {"train": ROWS, "window": WINDOW}})


def dag_run(**fields):
    scheduled = {
        "conf": {},
        "run_type": "scheduled",
        "logical_date": NOW - DAY,
        "data_interval_start": NOW - DAY,
        "data_interval_end": NOW,
        "run_after": NOW,
        "start_date": NOW,
        "clear_number": 0,
    }
    return SimpleNamespace(**scheduled | fields)


def opened(project, task, name="prices", cleared=False, fields=None, **conf):
    path = spec_file(project, name)
    context = {
        "task": SimpleNamespace(task_id=task, retries=2),
        "ti": SimpleNamespace(max_tries=3 if cleared else 2),
        "run_id": "manual__2026-05-02T00:00:00+00:00",
        "dag_run": dag_run(conf=conf, **fields or {}),
    }
    return open_run(path, load_spec(path), context)


@pytest.mark.parametrize("name", ["prices", "prices_scoring", "spread"])
def test_an_untouched_form_overrides_nothing(project, name):
    spec = load_spec(spec_file(project, name))
    sent = {key: field["default"] for key, field in form.params(spec).items()}
    assert trigger_of(spec, dag_run(conf=sent)).overridden == []


def test_only_real_differences_are_overrides(project):
    prices, spread = (load_spec(spec_file(project, name)) for name in ("prices", "spread"))
    families = form.params(prices)["families"]["default"]
    assert form.overrides(prices, {"families": families[::-1], "test": "", "seed": 7}) == {
        "seed": 7
    }
    assert form.overrides(spread, {"bandwidth": "0.50"}) == {}
    assert form.overrides(spread, {"bandwidth": "2"}) == {"bandwidth": 2.0}
    assert form.overrides(spread, {"bandwidth": "scott"}) == {"bandwidth": "scott"}
    with pytest.raises(SpecError, match="Did you mean 'bandwidth'"):
        form.overrides(spread, {"bandwith": 2})


def test_the_interval_is_the_schedules_unless_the_form_gives_one(project):
    spec = load_spec(spec_file(project, "spread"))
    scheduled = trigger_of(spec, dag_run())
    assert (scheduled.start, scheduled.end, scheduled.backfill) == (NOW - DAY, NOW, False)

    by_asset = dag_run(logical_date=None, data_interval_start=None, data_interval_end=None)
    assert (trigger_of(spec, by_asset).start, trigger_of(spec, by_asset).end) == (None, NOW)

    typed = trigger_of(spec, dag_run(conf={"start": "2026-04-01T09:00", "end": None}))
    assert (typed.start, typed.end) == (datetime(2026, 4, 1, tzinfo=UTC), NOW)
    assert typed.overridden == ["start"]
    with pytest.raises(SpecError, match="must come before"):
        trigger_of(spec, dag_run(conf={"start": "2027-01-01T00:00Z"}))


@pytest.mark.parametrize(
    ("cron", "fields", "backfill"),
    [
        (None, {"run_type": "backfill"}, True),
        (None, {"run_type": "manual", "logical_date": NOW - DAY}, True),
        (None, {"run_type": "operator_triggered", "logical_date": NOW - DAY}, True),
        (None, {"run_type": "manual", "logical_date": NOW, "start_date": NOW + 2 * DAY}, False),
        (None, {"run_type": "manual", "logical_date": None, "start_date": NOW + 2 * DAY}, False),
        ("@daily", {"start_date": NOW + 2 * DAY}, False),
        ("@daily", {"clear_number": 1, "start_date": NOW + DAY / 2}, False),
        ("@daily", {"clear_number": 1, "start_date": NOW + DAY}, True),
        ("@monthly", {"clear_number": 1, "start_date": NOW + 20 * DAY}, False),
        (None, {"run_type": "manual", "logical_date": NOW, "clear_number": 1}, False),
    ],
)
def test_only_a_run_for_the_past_is_a_backfill(project, cron, fields, backfill):
    spec = load_spec(spec_file(project, "prices"), {"schedule.cron": cron})
    assert trigger_of(spec, dag_run(**fields)).backfill is backfill


def test_a_kernel_form_sets_columns_and_is_blamed_for_its_own_values(project):
    run = opened(project, "ingest", "spread", columns=["b", "a", ""], by=None, kernel="gaussian")
    assert (run.spec.columns, run.manifest.trigger.overridden) == (
        ["b", "a"],
        ["columns", "kernel"],
    )
    assert opened(project, "ingest", "spread", above=["1.5", 0]).spec.above == [1.5, 0]
    assert opened(project, "ingest", "spread", above=None).manifest.trigger.overridden == []
    with pytest.raises(SpecError, match=r"^In the trigger form: bandwidth: 'wide'"):
        opened(project, "ingest", "spread", bandwidth="wide")


def test_the_form_narrows_the_families(project):
    run = opened(project, "ingest", families=["ridge"])
    assert "train_ridge" in tasks(run.spec)
    assert "train_linear" not in tasks(run.spec)
    assert run.manifest.trigger.overridden == ["train.only"]


@pytest.mark.parametrize("changed", ["spec", "input"])
def test_after_a_change_a_retry_goes_on_but_a_cleared_task_does_not(project, changed):
    opened(project, "ingest").publish("ingest", lambda out: StageResult())
    assert opened(project, "validate", cleared=True).finished("ingest")
    file = spec_file(project, "prices") if changed == "spec" else project / "data/rows.csv"
    file.write_text(file.read_text() + ("seed: 5\n" if changed == "spec" else "1,2,3\n"))

    assert opened(project, "validate").spec.seed == 0
    with pytest.raises(UserError, match=f"The {changed} has changed"):
        opened(project, "validate", cleared=True)
    assert not opened(project, "ingest", cleared=True).finished("ingest")


def test_an_old_run_becomes_a_backfill_when_only_a_later_task_is_cleared(project):
    opened(project, "ingest").publish("ingest", lambda out: StageResult())
    later = {"clear_number": 1, "start_date": NOW + 9 * DAY}
    opened(project, "validate", cleared=True, fields=later)
    assert opened(project, "validate").manifest.trigger.backfill


def test_a_task_says_what_it_is_missing(project):
    with pytest.raises(UserError, match="must see EMBERFIT_RUNS"):
        opened(project, "split")
    opened(project, "ingest")
    with pytest.raises(UserError, match="split needs the output of ingest"):
        opened(project, "split")


@given(st.text(), st.text())
def test_any_run_id_gets_a_plain_folder_of_its_own(one, other):
    assert folder_name(one).replace("-", "").isalnum()
    assert (folder_name(one) == folder_name(other)) == (one == other)
