"""Tables of a real PostgreSQL, through JDBC."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from tests.ingest.ingesting import ingest
from tests.postgres import postgres  # noqa: F401

from emberfit.dataset.partitions import read_partition
from emberfit.errors import DataError, EngineError
from emberfit.ingest import database
from emberfit.spec.data import Jdbc
from emberfit.spec.pipeline import Trigger
from emberfit.stages.runner import run_task
from emberfit.stages.start import start_run

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture
def server(postgres, monkeypatch):  # noqa: F811
    monkeypatch.setenv("EMBERFIT_JDBC_USER", postgres.user)
    monkeypatch.setenv("EMBERFIT_JDBC_PASSWORD", postgres.password)
    return postgres


@pytest.fixture
def read(server, tmp_path):
    def read(table, database="postgres", **data):
        return ingest(tmp_path, train=server.jdbc_url(database), jdbc={"table": table}, **data)

    return read


def test_a_window_of_a_table(server, read, workspace, bucket):
    server.sql(
        """create table "Meter readings" as select n::numeric(6, 2) / 4 y, 'm' || n "Meter.id",
           make_timestamp(2024, 1, n + 1, 12, 0, 0) as "at" from generate_series(0, 11) n"""
    )
    trigger = Trigger(end=datetime(2024, 1, 10, tzinfo=UTC))
    done = read("public.Meter readings", time="at", window={"last": "2d"}, trigger=trigger)
    assert done.table().to_pydict() == {
        "y": [1.75, 2],
        "Meter.id": ["m7", "m8"],
        "at": [datetime(2024, 1, day, 12, tzinfo=UTC) for day in (8, 9)],
    }
    files = [path for path in workspace.home.rglob("*") if path.is_file()]
    assert not any(server.password.encode() in path.read_bytes() for path in files)

    for end, expected in ((trigger.end, done.table()), (datetime.now(UTC), done.table()[:0])):
        on_s3 = start_run(replace(workspace, runs=bucket), done.run.spec, Trigger(end=end))
        run_task(on_s3, "ingest")
        assert read_partition(*on_s3.partitions("ingest", "train")) == expected


def test_a_numeric_that_is_no_number_is_missing(server, read):
    server.sql(
        """create table odd (y int, free numeric, cents numeric(6, 2), id numeric(18), a numeric[]);
           insert into odd values (1, 'NaN', 'NaN', 'NaN', '{NaN}'), (2, '-Infinity', 0.1, 1, '{}'),
           (3, 1e30, 2.35, 123456789012345679, null), (4, 1e-30, null, null, '{1}')"""
    )
    assert read("odd").table().to_pydict() == {
        "y": [1, 2, 3, 4],
        "free": [None, None, 1e30, 1e-30],
        "cents": [None, 0.1, 2.35, None],
        "id": [None, 1, 123456789012345679, None],
    }


def test_faults_that_may_pass_are_retried(server, read):
    server.sql(
        """create view cut as select n y,
           case n when 25000 then pg_terminate_backend(pg_backend_pid()) end ended
           from generate_series(1, 30000) n;
           create database closed allow_connections false"""
    )
    with pytest.raises(EngineError, match=r"postgres: \S+ FATAL: terminating connection"):
        read("cut")
    with pytest.raises(EngineError, match="not currently accepting connections"):
        read("cut", database="closed")


def test_faults_that_last_are_not(read, monkeypatch):
    for name in ("(select 1 y union select 2) as a_name_is_not_sql", "timed out"):
        with pytest.raises(DataError, match="does not exist"):
            read(name)
    with pytest.raises(DataError, match="Check the URL"):
        read("anything", database="typo")
    monkeypatch.setenv("EMBERFIT_JDBC_PASSWORD", "not-the-password")
    with pytest.raises(DataError, match="EMBERFIT_JDBC_PASSWORD") as user_error:
        read("anything")
    assert "not-the-password" not in str(user_error.value)


def test_a_large_table_comes_over_several_connections(server, spark, monkeypatch):
    server.sql(
        """create table "it's {big}" ("Row.id" bigint primary key, y int);
           insert into "it's {big}" select n, n % 7 from generate_series(-100, 4899) n;
           create table parted (id int primary key) partition by hash (id);
           create table whole partition of parted for values with (modulus 1, remainder 0);
           insert into parted select generate_series(-100, 4899);
           create table keyless as select * from parted"""
    )

    def connections(table):
        rows = database.open_table(spark, server.jdbc_url(), "train", Jdbc(table=table))
        found = rows.selectExpr("*", "spark_partition_id()").collect()
        assert sorted(row[0] for row in found) == list(range(-100, 4900))
        return len({row[-1] for row in found})

    assert connections("parted") == 1
    monkeypatch.setattr(database, "BYTES_PER_CONNECTION", 20_000)
    assert [connections(table) for table in ("it's {big}", "parted", "keyless")] == [4, 4, 1]
    monkeypatch.setenv("EMBERFIT_JDBC_CONNECTIONS", "1")
    assert connections("parted") == 1
