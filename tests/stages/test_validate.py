import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from great_expectations import expectations as gxe
from pyspark.errors import PySparkException
from tests.regression import result_of

from emberfit.errors import DataError, SpecError
from emberfit.spec.load import load_spec, parse_spec
from emberfit.spec.trigger import Trigger
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.validation import expectations as checks_gx

TURBOFAN = Path(__file__).parents[2] / "include" / "pipelines" / "turbofan.yaml"


def validate(workspace, spec, trigger=None):
    run = start_run(workspace, spec, trigger)
    run_task(run, "ingest")
    run_task(run, "validate")
    return run


def spec_for(path, checks=None, **data):
    data = {"train": str(path), "target": "y"} | data
    return parse_spec({"name": "checked", "data": data, "validate": checks})


def write_rows(path, rows):
    path.write_text("x,y\n" + "".join(f"{row},{row % 7}\n" for row in range(rows)))
    return path


def write_days(path, days):
    first = date(2026, 1, 1)
    path.write_text("day,y\n" + "".join(f"{first + timedelta(n)},{n % 7}\n" for n in range(days)))
    return path


def write_suite(path, *entries):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"name": "suite", "expectations": entries}))
    return str(path)


def between(column, **limits):
    return {"type": "expect_column_values_to_be_between", "kwargs": {"column": column, **limits}}


def test_a_failure_exits_with_2_and_reports_the_column_the_count_and_rows(cli, workspace, tmp_path):
    rows = "".join(f"{n},<i>{n}</i>,{n % 7}\n" for n in range(100))
    (tmp_path / "rows.csv").write_text(f"size.cm,note,y\n{rows}")
    write_suite(tmp_path / "expectations" / "sizes.json", between("size.cm", max_value=96))
    spec = tmp_path / "pipelines" / "sized.yaml"
    spec.parent.mkdir()
    spec.write_text("data: {train: ../rows.csv, target: y}\nvalidate: {suite: sizes}")

    message = cli("run", spec, status=2)

    assert "size.cm" in message
    assert "3 of 100 rows" in message
    (folder,) = Path(workspace.runs, "sized").iterdir()
    page = (folder / "report.html").read_text()
    assert "3 of 100 rows" in page
    assert "&lt;i&gt;97&lt;/i&gt;" in page
    assert not (folder / "validate").exists()
    assert not (folder / "split").exists()


def test_a_warning_is_recorded_and_lets_the_run_go_on(workspace, tmp_path):
    entry = between("x", max_value=97) | {"severity": "warning"}
    checks = {"suite": write_suite(tmp_path / "suite.json", entry)}
    run = validate(workspace, spec_for(write_rows(tmp_path / "rows.csv", 100), checks))
    failed = [check for check in result_of(run, "validate")["checks"] if not check["passed"]]
    assert [(check["column"], check["count"]) for check in failed] == [("x", 2)]


def test_rules_for_rows_also_hold_for_the_test_file(workspace, tmp_path):
    checks = {"suite": write_suite(tmp_path / "suite.json", between("x", max_value=60))}
    train, test = write_rows(tmp_path / "a.csv", 50), write_rows(tmp_path / "b.csv", 70)
    with pytest.raises(DataError, match=r"in data\.test\. Broken by 9 of 70"):
        validate(workspace, spec_for(train, checks, test=str(test)))


def test_input_far_smaller_than_in_earlier_runs_fails(workspace, tmp_path):
    path = write_rows(tmp_path / "rows.csv", 200)
    validate(workspace, spec_for(path))
    write_rows(path, 60)
    with pytest.raises(DataError, match=r"50% of the usual 200 rows\. Found 60"):
        validate(workspace, spec_for(path))
    validate(workspace, spec_for(path, {"min_share": 0.25}))


def test_a_change_of_columns_is_a_warning(workspace, tmp_path):
    path = write_rows(tmp_path / "rows.csv", 50)
    validate(workspace, spec_for(path))
    checks = result_of(validate(workspace, spec_for(write_days(path, 50))), "validate")["checks"]
    assert [check["detail"] for check in checks if not check["passed"]] == [
        "x is gone; day is new."
    ]


@pytest.mark.parametrize(
    ("end", "message"), [((3, 2), None), ((3, 20), "stale"), ((6, 1), "There are rows. Found 0")]
)
def test_a_stale_or_empty_window_fails(workspace, tmp_path, end, message):
    path = write_days(tmp_path / "days.csv", 60)  # until 1 March
    spec = spec_for(path, time="day", window={"last": "30d"})
    trigger = Trigger(end=datetime(2026, *end, tzinfo=UTC))
    if message:
        with pytest.raises(DataError, match=message):
            validate(workspace, spec, trigger)
    else:
        checks = result_of(validate(workspace, spec, trigger), "validate")["checks"]
        assert any("newest row" in check["name"] for check in checks)


def test_a_mostly_empty_column_fails_only_past_a_stated_limit(workspace, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n" + "".join(f"{n if n < 20 else ''},{n % 7}\n" for n in range(100)))
    validate(workspace, spec_for(path))
    with pytest.raises(DataError, match=r"x: At most 60%.* 80 of 100 are empty"):
        validate(workspace, spec_for(path, {"max_missing": 0.6}))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "expect_column_values_to_be_betwen"}, "expectation 1.*to_be_between'"),
        (between("x", max_valu=3), "expectation 1.*max_valu"),
        ({"expectation_type": "expect_column_to_exist"}, 'needs a "type"'),
    ],
)
def test_an_expectation_that_cannot_be_read_is_named_and_never_skipped(tmp_path, entry, message):
    with pytest.raises(SpecError, match=message):
        checks_gx.read_suite(write_suite(tmp_path / "suite.json", entry))


def test_only_bad_data_is_reported_as_bad_data(spark):
    frame = spark.sql(
        "select 'a' word, 1 `x``y`, cast(raise_error('disk') as long) n from range(3)"
    )
    sound = frame.drop("n")
    rules = [gxe.ExpectColumnValuesToNotBeNull(column=name) for name in ("x`y", "wrod")]
    quoted, absent = checks_gx.check(sound, rules)
    assert quoted.passed
    assert not absent.passed
    assert "Did you mean 'word'" in absent.detail
    with pytest.raises(SpecError, match="cannot be applied to column 'word'"):
        checks_gx.check(sound, [gxe.ExpectColumnValuesToBeBetween(column="word", max_value=1)])
    with pytest.raises(PySparkException, match="disk"):
        checks_gx.check(frame, [gxe.ExpectColumnValuesToBeBetween(column="n", max_value=1)])


def test_jobs_do_not_grow_with_the_columns(spark):
    frame = spark.range(10).selectExpr(*(f"id + {n} c{n}" for n in range(20)))
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()

    def jobs(columns):
        before = scheduler.nextJobId()
        rules = [gxe.ExpectColumnValuesToBeBetween(column=name, min_value=0) for name in columns]
        assert all(check.passed for check in checks_gx.check(frame, rules))
        return scheduler.nextJobId() - before

    assert jobs(frame.columns) == jobs(frame.columns[:1])


@pytest.mark.parametrize("subset", ["simulated", "FD001", "FD002", "FD003"])
def test_the_shipped_suite_holds(request, workspace, subset):
    overrides = {}
    if subset != "simulated":
        folder = request.getfixturevalue("real_data") / "cmapss"
        overrides["data.train"] = str(folder / f"train_{subset}.txt")
    checks = result_of(validate(workspace, load_spec(TURBOFAN, overrides)), "validate")["checks"]
    assert all(check["passed"] for check in checks)
    assert {"s7", "rul"} <= {check["column"] for check in checks}
