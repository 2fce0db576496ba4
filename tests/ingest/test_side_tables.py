import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tests.ingest.ingesting import ingest, use_small_fragments, write

from emberfit.errors import DataError
from emberfit.ingest.side_tables.logs import spans_for

ROWS = "pump,day,y\nP1,2026-01-01,1\nP1,2026-01-02,2\n007,2026-01-01,3\nP9,2026-01-02,4\n"
FLEET = {"unit": "pump", "time": "day"}
START = pd.Timestamp("2026-01-01")


def joined(folder, *tables, **data):
    paths = [write(folder / f"table{at}.csv", table) for at, table in enumerate(tables)]
    return ingest(folder, ROWS, join=paths, **data)


def test_attributes_match_across_spellings_and_the_rest_is_counted(tmp_path):
    pumps = "Pumps of the plant\n\nPUMP;Site;power\np1 ;north;1,5\n7;south;2,25\n;east;3\nP5;x;4\n"
    sites = "site,climate\nNORTH,cold\nsouth,warm\n"
    done = joined(tmp_path, pumps, sites, spec={"evaluate": {"by": "site"}})

    assert done.table().column_names == ["pump", "day", "y", "site", "power", "climate"]
    assert done.column("power") == [1.5, 1.5, 2.25, None]
    assert done.column("climate") == ["cold", "cold", "warm", None]
    assert done.summary["headline"][0].startswith(
        "1 of 4 rows of data.train have no match in table0, such as pump 'P9'"
    )
    assert len(done.run.manifest.inputs) == 3


def test_a_key_of_several_columns_matches_dates_in_another_spelling(tmp_path):
    done = joined(tmp_path, "day,pump,crew\n2 Jan 2026,P1,a\n2 Jan 2026,P9,b\n1 Jan 2026,P9,c\n")
    assert done.column("crew") == [None, "a", None, "b"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("pump,size\nP1,1\nP9,2\np1,3\n", "rows 1 and 3: pump 'p1' repeats"),
        ("machine,size\nP1,1\n", "shares no column"),
        ("pump,size\nQ1,1\n", "matches no row"),
        ("pump,size\n", "matches no row"),
        ("pump,y\nP1,1\n", "has the target"),
        ("pump,size\nP1,1\nP2,2\nP3,big\n", "row 3: size: 'big' is not an integer"),
    ],
)
def test_attributes_that_cannot_be_joined_are_refused(tmp_path, table, message):
    with pytest.raises(DataError, match=message):
        joined(tmp_path, table)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("pump,when\nP1,2026-01-01\n", "has no column 'day'"),
        ("pump,day\nP1,3\n", "must hold dates"),
        ("pump,day\nQ1,2026-01-01\n", "no entry for a unit of the rows, such as pump 'Q1'"),
        ("pump,day\n", "no entry for a unit"),
        ("pump,day\nP1,2026-01-01\nP1,2026-01-02\nP1,soon\n", "row 3: day: 'soon' is not a date"),
    ],
)
def test_logs_that_cannot_be_placed_are_refused(tmp_path, log, message):
    with pytest.raises(DataError, match=message):
        ingest(tmp_path, ROWS, logs=write(tmp_path / "alarms.csv", log), **FLEET)


def random_tables(seed):
    random = np.random.default_rng(seed)
    days = np.tile(pd.date_range(START, periods=40), 3)
    rows = pd.DataFrame({"pump": np.repeat(["a", "b", "c"], 40), "day": days, "y": range(120)})
    log = pd.DataFrame(
        {
            "pump": random.choice(["a", "A", "b", "z"], 90),
            "day": START + pd.to_timedelta(12 * random.integers(-10, 90, 90), "h"),
            "code": random.choice(["E1", "E2"], 90),
            "ticket": range(90),
            "minutes": random.choice([0.5, 1.5], 90),
        }
    )
    return rows, log


def with_log(folder, rows, log):
    logs = write(folder / "alarms.csv", log.to_csv(index=False))
    return ingest(folder, rows.to_csv(index=False), logs=logs, **FLEET)


def test_counts_equal_a_direct_count_of_strictly_earlier_entries(tmp_path, monkeypatch):
    use_small_fragments(monkeypatch, 600)
    rows, log = random_tables(0)
    done, expected = with_log(tmp_path, rows, log), []
    for row in rows.itertuples():
        before = log[(log.pump.str.lower() == row.pump) & (log.day < row.day)]
        ago = (row.day - before.day) / pd.Timedelta(days=1)
        kinds = {"all": ago} | {f"code {c}": ago[before.code == c] for c in ("E1", "E2")}
        counts = {
            f"alarms: {kind} in {span}d": (own <= span).sum()
            for kind, own in kinds.items()
            for span in (1, 7, 30, 90)
        }
        expected.append({"alarms: time since last": ago.min()} | counts)

    found = done.table().to_pandas()[done.run.ingest.log_columns]
    assert_frame_equal(found, pd.DataFrame(expected, dtype=float))
    assert f"{(log.pump == 'z').sum()} of 90 entries of alarms" in done.summary["headline"][0]


@pytest.mark.parametrize("seed", range(3))
def test_changing_later_entries_leaves_a_rows_values_unchanged(tmp_path, seed):
    (rows, log), (_, other) = random_tables(seed), random_tables(seed + 10)
    now = START + pd.Timedelta(days=10 + 8 * seed)
    at_that_moment = other[:8].assign(day=now)
    changed = pd.concat([other[other.day >= now], log[log.day < now], at_that_moment])
    one, two = (
        with_log(tmp_path / name, rows, own).table().to_pandas()
        for name, own in {"one": log, "two": changed}.items()
    )
    assert_frame_equal(one[rows.day <= now], two[rows.day <= now], check_exact=True)
    assert not one.equals(two)


def test_an_entry_with_only_a_date_counts_once_its_day_is_over(tmp_path):
    rows = "pump,day,y\n1,2026-01-01 09:00,1\n1,2026-01-02 09:00,2\n"
    logs = write(tmp_path / "alarms.csv", "pump,day\n001,2026-01-01\n")
    assert ingest(tmp_path, rows, logs=logs, **FLEET).column("alarms: all in 1d") == [0, 1]


@pytest.mark.parametrize(
    ("step", "are_dates", "spans"),
    [
        (1 / 1440, True, "1min 1h 6h 7d"),
        (1 / 24, True, "1h 6h 1d 7d"),
        (1.4, True, "1d 7d 30d 90d"),
        (7, True, "7d 30d 90d 365d"),
        (1, False, "1 5 20 100"),
        (0.12, False, "0.1 0.5 2 10"),
    ],
)
def test_spans_follow_the_time_between_rows(step, are_dates, spans):
    assert list(spans_for(step, are_dates)) == spans.split()
