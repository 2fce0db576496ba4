import json
import re
import subprocess
import sys
import time
import tracemalloc
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from great_expectations import expectations as gxe
from pyspark.errors import PySparkException
from tests.regression import result_of
from tests.report.pages import Report
from upath import UPath

from emberfit.dataset.partitions import partition_path, write_partition
from emberfit.errors import DataError, SpecError
from emberfit.execution.local import LocalExecutor
from emberfit.spec.load import load_spec, parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run
from emberfit.storage.files import as_path
from emberfit.validation import expectations as checks_gx
from emberfit.validation.spark import SparkTable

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


def rule(kind, column=None, **kwargs):
    return {"type": f"expect_{kind}", "kwargs": ({"column": column} if column else {}) | kwargs}


def where(column, operator, value):
    condition = {"column": {"name": column}, "operator": operator, "parameter": value}
    return rule("column_values_to_be_null", "Id", row_condition={"type": "comparison", **condition})


@pytest.fixture
def placed(workspace, executor):
    return workspace if isinstance(executor, LocalExecutor) else workspace.with_spark()


@pytest.fixture
def typed(tmp_path):
    """Six rows in two files. The third row is empty but for its Id."""
    columns = {
        "n": range(6),
        "ok": [True, False] * 3,
        "word": "abcdea",
        "day": [date(2026, 1, 1 + n) for n in range(6)],
        "at": [datetime(2026, 1, 1 + n, 12, tzinfo=UTC) for n in range(6)],
    }
    holed = {name: [*own[:2], None, *own[3:]] for name, own in columns.items()}
    table, folder = pa.table({"Id": range(6), **holed, "__row": range(6)}), UPath(tmp_path / "t")
    write_partition(partition_path(folder, 0), table[:3])
    write_partition(partition_path(folder, 1), table[3:])
    return folder


QUANTILE = {"quantiles": [0.4], "value_ranges": [[1, 1]]}
OUTCOMES = [  # whether it holds, or the Ids of the rows that break it
    (between("day", min_value="2026-01-02", max_value="2026-01-05"), [0, 5]),
    (between("at", max_value="2026-01-04T14:00:00+02:00"), [4, 5]),
    (between("N", min_value=1, max_value=4), [0, 5]),
    (rule("column_values_to_be_in_set", "day", value_set=["2026-01-02"]), [0, 3, 4, 5]),
    (rule("column_values_to_be_in_set", "ok", value_set=[True]), [1, 3, 5]),
    (rule("column_values_to_match_regex", "n", regex="^[0-3]$"), [4, 5]),
    (rule("column_values_to_be_unique", "word"), [0, 5]),
    (rule("column_max_to_be_between", "at", min_value="2026-01-06"), True),
    (rule("column_min_to_be_between", "day", min_value="2026-01-02"), False),
    (rule("column_quantile_values_to_be_between", "n", quantile_ranges=QUANTILE), True),
    (rule("column_values_to_be_of_type", "AT", type_="TimestampType"), True),
    (rule("column_values_to_be_in_type_list", "n", type_list=["DoubleType"]), False),
    (rule("column_pair_values_to_be_equal", column_A="n", column_B="id"), [2]),
    (rule("multicolumn_sum_to_equal", column_list=["n", "Id"], sum_total=2), [0, 3, 4, 5]),
    (rule("column_distinct_values_to_be_in_set", "word", value_set=["a", "b"]), False),
    (rule("column_distinct_values_to_equal_set", "ok", value_set=[True, False]), True),
    (rule("column_to_exist", "ok", column_index=2), True),
    (rule("table_column_count_to_equal", value=6), True),
    (rule("table_row_count_to_equal", value=6), True),
    (where("WORD", "!=", "a"), [1, 3, 4]),
    (where("n", "NOT_IN", [1, 3]), [0, 4, 5]),
    (where("day", ">", "2026-01-04"), [4, 5]),
]


def assert_outcomes(executor, table, folder, outcomes):
    suite = checks_gx.read_suite(write_suite(folder / "s.json", *(own for own, _ in outcomes)))
    checks = checks_gx.check(executor, table, suite)
    found = [sorted(row["Id"] for row in check.examples) or check.passed for check in checks]
    assert found == [outcome for _, outcome in outcomes]
    return checks


@pytest.mark.slow
def test_a_suite_has_those_outcomes_on_an_object_store(executor, typed, bucket, tmp_path):
    for partition in typed.iterdir():
        (as_path(bucket) / "t" / partition.name).write_bytes(partition.read_bytes())
    assert_outcomes(executor, as_path(bucket) / "t", tmp_path, OUTCOMES[:2] + OUTCOMES[7:11])


def test_a_suite_has_the_same_outcomes_on_either_executor(executor, typed, tmp_path):
    checks = assert_outcomes(executor, typed, tmp_path, OUTCOMES)
    assert list(checks[0].examples[0]) == ["Id", "n", "ok", "word", "day", "at"]
    assert checks[0].detail == "Broken by 2 of 6 rows."


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


NOON = "2026-01-04T12:00:00"
ON_TIMES = [
    (between("at", max_value=NOON), [4, 5]),
    (between("at", min_value=NOON, max_value="2026-01-05T12:00:00"), [0, 1, 5]),
    (between("day", min_value="2026-01-02T00:00:00", max_value="2026-01-05T00:00:00"), [0, 5]),
    (rule("column_values_to_not_be_in_set", "at", value_set=["2026-01-04T13:00:00+01:00"]), [3]),
    (rule("column_max_to_be_between", "at", max_value="2026-01-06T12:00:00"), True),
    (rule("column_max_to_be_between", "at", min_value="2026-01-06T13:00:00+01:00"), True),
    (rule("column_min_to_be_between", "at", min_value="2026-01-01T13:00:00"), False),
    (rule("column_distinct_values_to_contain_set", "at", value_set=[f"{NOON}Z"]), True),
    (rule("column_distinct_values_to_contain_set", "at", value_set=[f"{NOON}+09:00"]), False),
    (rule("column_unique_value_count_to_be_between", "at", min_value=5, max_value=5), True),
    (where("at", ">", NOON), [4, 5]),
]


def test_times_are_in_utc_whatever_the_machines_zone(executor, typed, tmp_path, far_from_utc):
    checks = assert_outcomes(executor, typed, tmp_path, ON_TIMES)
    assert min(row["at"] for row in checks[0].examples) == datetime(2026, 1, 5, 12, tzinfo=UTC)
    assert checks[4].detail == "Found 2026-01-06 12:00:00."
    assert checks[8].detail == "Missing: 2026-01-04 03:00:00."


ODD_NAMES = [pytest.param(name, marks=pytest.mark.slow) for name in ("x`y", "größe (m²)", "1")]


@pytest.mark.parametrize("name", ["a.b", *ODD_NAMES])
@pytest.mark.parametrize("place", ["tmp_path", pytest.param("bucket", marks=pytest.mark.slow)])
def test_a_column_may_have_any_name(executor, tmp_path, name, place, request):
    folder = as_path(f"{request.getfixturevalue(place)}/odd")
    write_partition(partition_path(folder, 0), pa.table({"Id": range(5), name: [0, 1, 2, 3, 3]}))
    quantile = {"quantiles": [0.3], "value_ranges": [[1, 1]]}
    outcomes = [
        (between(name, max_value=2), [3, 4]),
        (rule("column_values_to_be_unique", name), [3, 4]),
        (rule("column_median_to_be_between", name, min_value=2, max_value=2), True),
        (rule("column_quantile_values_to_be_between", name, quantile_ranges=quantile), True),
        (rule("column_pair_values_to_be_equal", column_A=name, column_B="Id"), [4]),
        (rule("compound_columns_to_be_unique", column_list=[name, "Id"]), True),
        (rule("column_values_to_be_of_type", name, type_="LongType"), True),
        (rule("table_columns_to_match_ordered_list", column_list=["Id", name]), True),
        (rule("column_to_exist", name), True),
        (where(name, ">", 2), [3, 4]),
    ]
    checks = assert_outcomes(executor, folder, tmp_path, outcomes)
    assert (checks[0].column, list(checks[0].examples[0])) == (name, ["Id", name])
    with pytest.raises(SpecError, match=re.escape(f"to column {name!r}")):
        assert_outcomes(executor, folder, tmp_path, [(between(name, max_value=NOON), None)])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_condition_in_spark_sql_goes_to_spark(spark, workspace, typed):
    condition = {"row_condition": "pmod(n, 2) = 1", "condition_parser": "spark"}
    suite = [gxe.ExpectColumnValuesToBeNull(column="Id", **condition)]
    assert checks_gx.check(LocalExecutor(workspace), typed, suite)[0].count == 3


def test_an_expectation_that_does_not_suit_its_column_is_an_error(executor, typed):
    suite = [gxe.ExpectColumnValuesToBeBetween(column="word", max_value=1)]
    with pytest.raises(SpecError, match="cannot be applied to column 'word'"):
        checks_gx.check(executor, typed, suite)


def test_the_defaults_say_the_same_on_either_executor(placed, tmp_path):
    path = write_rows(tmp_path / "rows.csv", 50)
    checks = result_of(validate(placed, spec_for(path, unit="X")), "validate")["checks"]
    assert [(check["name"], check["column"], check["detail"]) for check in checks[:1]] == [
        ("There are rows", None, "Found 50."),
    ]
    with pytest.raises(DataError, match=r"at least 60 rows\. Found 50\. Check the source"):
        validate(placed, spec_for(path, {"min_rows": 60}))


def test_the_shape_of_a_wide_table_takes_no_memory(workspace, tmp_path):
    folder, zeros = UPath(tmp_path / "wide"), pa.repeat(False, 100_000)
    write_partition(partition_path(folder, 0), pa.table({f"c{n}": zeros for n in range(100)}))
    suite = [gxe.ExpectTableColumnCountToEqual(value=100), gxe.ExpectColumnToExist(column="c9")]
    tracemalloc.start()
    checks = checks_gx.check(LocalExecutor(workspace), folder, suite)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(check.passed for check in checks)
    assert peak < 5_000_000  # half a byte for each cell


def test_the_defaults_load_neither_gx_nor_spark(workspace, tmp_path):
    run = start_run(workspace, spec_for(write_rows(tmp_path / "rows.csv", 50)))
    run_task(run, "ingest")
    script = f"""
import sys
import tracemalloc
from emberfit.stages import validate
from emberfit.workspace import Workspace
run = validate.Run.open(Workspace.locate({str(workspace.home)!r}), {str(run.folder)!r})
assert validate.applies(run) and validate.run(run, run.folder).checks
assert not {{"great_expectations", "pyspark"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failure_exits_with_2_and_reports_the_column_the_count_and_rows(cli, workspace, tmp_path):
    rows = "".join(f"{n},<i>{n}</i>,{n % 7}\n" for n in range(100))
    (tmp_path / "rows.csv").write_text(f"size.cm,note,y\n{rows}")
    write_suite(tmp_path / "expectations" / "sizes.json", between("size.cm", max_value=96))
    spec = tmp_path / "pipelines" / "sized.yaml"
    spec.parent.mkdir()
    spec.write_text("data: {train: ../rows.csv, target: y}\nvalidate: {suite: sizes}")

    message = cli("run", spec, status=2)

    assert "Not met by size.cm: " in message
    assert "3 of 100 rows" in message
    (folder,) = Path(workspace.runs, "sized").iterdir()
    page = (folder / "report.html").read_text()
    report = Report(folder / "report.html")
    assert report.sentence == "The input failed 1 of 3 data checks, so the run stopped."
    assert report.headings[0] == "size.cm fails a check in 3 rows"
    assert "3 of 100 rows" in page
    report.check_data()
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
    sound = SparkTable(frame.drop("n"))
    rules = [gxe.ExpectColumnValuesToNotBeNull(column=name) for name in ("x`y", "wrod")]
    quoted, absent = checks_gx.check_table(sound, rules)
    assert quoted.passed
    assert not absent.passed
    assert "Did you mean 'word'" in absent.detail
    with pytest.raises(SpecError, match="cannot be applied to column 'word'"):
        checks_gx.check_table(
            sound, [gxe.ExpectColumnValuesToBeBetween(column="word", max_value=1)]
        )
    with pytest.raises(PySparkException, match="disk"):
        checks_gx.check_table(
            SparkTable(frame), [gxe.ExpectColumnValuesToBeBetween(column="n", max_value=1)]
        )


def test_jobs_do_not_grow_with_the_columns(spark):
    frame = spark.range(10).selectExpr(*(f"id + {n} c{n}" for n in range(20)))
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()

    def jobs(columns):
        before = scheduler.nextJobId()
        rules = [gxe.ExpectColumnValuesToBeBetween(column=name, min_value=0) for name in columns]
        assert all(check.passed for check in checks_gx.check_table(SparkTable(frame), rules))
        return scheduler.nextJobId() - before

    assert jobs(frame.columns) == jobs(frame.columns[:1])


@pytest.mark.parametrize("subset", ["simulated", "FD001", "FD002", "FD003"])
def test_the_shipped_suite_holds(request, placed, subset):
    overrides = {}
    if subset != "simulated":
        folder = request.getfixturevalue("real_data") / "cmapss"
        overrides["data.train"] = str(folder / f"train_{subset}.txt")
    checks = result_of(validate(placed, load_spec(TURBOFAN, overrides)), "validate")["checks"]
    assert all(check["passed"] for check in checks)
    assert {"s7", "rul"} <= {check["column"] for check in checks}


def test_findings_are_in_words_and_not_in_pythons_notation(workspace, tmp_path):
    ranges = {"quantiles": [0.5, 1], "value_ranges": [[0, 5], [0, 9]]}
    rules = [
        gxe.ExpectTableColumnsToMatchSet(column_set=["x"], exact_match=False),
        gxe.ExpectTableColumnsToMatchSet(column_set=["x", "z"], exact_match=False),
        gxe.ExpectTableColumnsToMatchSet(column_set=["x", "z"]),
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=["y", "x"]),
        gxe.ExpectTableColumnsToMatchOrderedList(column_list=["x", "y", "z"]),
        gxe.ExpectColumnQuantileValuesToBeBetween(column="x", quantile_ranges=ranges),
    ]
    write_partition(partition_path(UPath(tmp_path), 0), pa.table({"x": [1, 2, 3], "y": [0, 0, 1]}))
    checks = checks_gx.check(LocalExecutor(workspace), UPath(tmp_path), rules)

    assert [check.detail for check in checks] == [
        "",
        "Missing: z.",
        "Missing: z. Unexpected: y.",
        "Column 1 is x, and should be y.",
        "Column 3 is absent, and should be z.",
        "Found quantiles 0.5, 1 with values 2, 3.",
    ]
    assert not any(set("[{'") & set(check.name) for check in checks)
