"""The data window: which rows it takes, and which files it never opens."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.ingest.ingesting import ingest, write

from emberfit.errors import UserError
from emberfit.ingest.formats.parquet import fragments
from emberfit.ingest.formats.request import ReadRequest
from emberfit.ingest.locations import list_files
from emberfit.ingest.window import Span
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger

START = datetime(2024, 3, 29, tzinfo=UTC)
APRIL = Trigger(end=datetime(2024, 3, 31, 22, tzinfo=UTC))  # midnight in Paris, after a short day


def hours(zone=""):
    times = (START + timedelta(hours=hour) for hour in range(96))
    return "t,y\n" + "".join(f"{t:%Y-%m-%d %H:%M}{zone},{y}\n" for y, t in enumerate(times))


@pytest.mark.parametrize(
    ("zone", "window", "expected"),
    [
        ("Z", {"last": "1d"}, range(46, 70)),
        ("Z", {"last": "1d", "timezone": "Europe/Paris"}, range(47, 70)),
        ("Z", {"last": "24h", "timezone": "Europe/Paris"}, range(46, 70)),
        ("", {"last": "1d", "timezone": "Europe/Paris"}, range(48, 72)),
    ],
)
def test_a_trailing_window(tmp_path, zone, window, expected):
    done = ingest(tmp_path, hours(zone), APRIL, time="t", window=window)
    assert done.column("y") == list(expected)
    newest = datetime.fromisoformat(done.summary["window"]["newest"])
    assert newest == APRIL.end - timedelta(hours=1)


def test_intervals_share_no_row_and_leave_none_out(tmp_path):
    found = []
    for day in range(4):
        trigger = Trigger(start=START + timedelta(day), end=START + timedelta(day + 1))
        window = {"last": "interval", "column": "T"}
        found += ingest(tmp_path, hours(), trigger, window=window).column("y")
    assert found == list(range(96))
    with pytest.raises(UserError, match="no data interval"):
        ingest(tmp_path, hours(), time="t", window={"last": "interval"})


def test_a_start_that_was_typed_for_the_run_replaces_the_span(tmp_path):
    trigger = Trigger(start=START, end=START + timedelta(hours=3), overridden=["start"])
    assert ingest(tmp_path, hours(), trigger, time="t", window={"last": "1h"}).column("y") == [
        0,
        1,
        2,
    ]


def test_an_empty_window_is_left_for_validation_to_judge(tmp_path):
    done = ingest(tmp_path, hours(), time="t", window={"last": "1w"})
    assert done.types == {"t": "timestamp", "y": "integer"}
    window = done.summary["window"]
    assert (done.summary["rows"]["kept"], window["newest"]) == (0, "2024-04-01T23:00:00Z")


@pytest.mark.parametrize(
    ("folder", "window"),
    [
        ("day={:%Y-%m-%d}", {"column": "day"}),
        ("dt={:%Y%m%d}", {"column": "t", "partitions": "dt"}),
        ("yr={0:%Y}/mo={0:%m}/d={0:%d}", {"column": "t", "partitions": ["yr", "mo", "d"]}),
    ],
)
def test_partitions_outside_are_not_opened(tmp_path, folder, window):
    for y in range(-9, 9):
        day = START + timedelta(y)
        content = f"t,y\n{day:%Y-%m-%d},{y}\n" if abs(y) < 5 else b"\0" * 100
        write(tmp_path / "in" / folder.format(day) / "rows.csv", content)
    window = {"last": "2d", **window}
    done = ingest(tmp_path, None, Trigger(end=START), train=str(tmp_path / "in"), window=window)
    assert done.column("y") == [-2, -1]
    assert done.summary["window"]["pruned_files"] >= 9


def test_parquet_row_groups_outside_are_not_read(tmp_path):
    path = tmp_path / "rows.parquet"
    days = [START + timedelta(day) for day in range(-20, 20)]
    pq.write_table(pa.table({"t": days, "y": range(40)}), path, row_group_size=10)
    data = {"train": str(path), "time": "t", "window": {"last": "2d"}}
    end = Trigger(end=START + timedelta(5))
    span = Span.of(parse_spec({"name": "a", "data": data | {"target": "y"}}).data, end, START)
    request = ReadRequest(list_files(str(path))[0], None, (), span)
    assert [fragment.row_groups for fragment in fragments(request)] == [(2,)]
    assert ingest(tmp_path, None, end, **data).column("y") == [23, 24]
    assert ingest(tmp_path, **data).types["t"] == "timestamp"


def test_a_windows_end_is_not_a_failure(tmp_path):
    content = "u,t\n" + "".join(f"a,2024-03-{day}\n" for day in range(20, 32))
    life = {"unit": "u", "time": "t", "life": {"all_failed": True}}
    done = ingest(tmp_path, content, Trigger(end=START), window={"last": "2d"}, **life)
    assert done.column("y") == [4, 3]
