"""Parquet as its writers make it, and the inputs that only Spark reaches."""

import gzip
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.ingest.ingesting import ingest, write

from emberfit.errors import DataError
from emberfit.ingest.changes import fingerprints
from emberfit.ingest.staging import _below
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
LAST_TWO_DAYS = {"trigger": Trigger(end=datetime(2024, 1, 10, tzinfo=UTC))}


def test_partitioned_parquet_from_pandas(tmp_path):
    frame = pd.DataFrame(
        {
            "y": [Decimal("0.10"), Decimal("2.35")],
            "at": pd.to_datetime(["2024-01-31 12:00:00.000000001"] * 2),
            "zoned": pd.to_datetime(["2024-01-31 13:00"] * 2).tz_localize("Europe/Paris"),
            "kind": pd.Categorical(["a", None]),
            "code": ["1", "2"],
            "day": ["2024-01-31", "2024-02-01"],
            "small": pd.array([1, None], "UInt8"),
            "long": pd.array([2**64 - 1, 1], "UInt64"),
            "ratio": pd.array([0.5, float("inf")], "float32"),
            "flag": [True, False],
            "lists": [[1], [2]],
            "site": ["north/east", "south"],
            "year": [2023, 2024],
        },
        index=[7, 3],
    )
    frame.to_parquet(tmp_path / "in", partition_cols=["site", "year"])
    done = ingest(tmp_path, train=str(tmp_path / "in"))
    assert done.table().to_pydict() == {
        "y": [0.1, 2.35],
        "at": [NOON, NOON],
        "zoned": [NOON, NOON],
        "kind": ["a", None],
        "code": ["1", "2"],
        "day": [date(2024, 1, 31), date(2024, 2, 1)],
        "small": [1, None],
        "long": [str(2**64 - 1), "1"],
        "ratio": [0.5, None],
        "flag": [True, False],
        "site": ["north/east", "south"],
        "year": [2023, 2024],
    }
    assert "left out: lists" in done.summary["sources"]["train"]["reading"]


def test_parquet_files_may_differ_in_order_and_number_type(tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"x": ["a"], "y": [1]}), tmp_path / "in/1.parquet")
    pq.write_table(pa.table({"y": [2.5], "x": [None]}), tmp_path / "in/2.parquet")
    found = ingest(tmp_path, train=str(tmp_path / "in")).table()
    assert found.to_pydict() == {"x": ["a", None], "y": [1, 2.5]}


def test_files_behind_an_fsspec_driver(tmp_path):
    write(tmp_path / "a.csv", "x,y\n1,2\n3,4\n")
    write(tmp_path / "a.gz", gzip.compress(b"x,y\n1,2\n3,4\n"))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            for name in ("a.csv", "a.gz"):
                url = f"http://127.0.0.1:{server.server_port}/{name}"
                assert ingest(tmp_path, train=url).column("y") == [2, 4]
        finally:
            server.shutdown()


def test_a_fingerprint_follows_the_files(tmp_path):
    spec = parse_spec({"name": "a", "data": {"train": str(tmp_path), "target": "y"}})
    seen = []
    for name, content in (("a.csv", "y\n1\n"), ("a.csv", "y\n12\n"), ("b.csv", "y\n3\n")):
        write(tmp_path / name, content)
        seen.append(fingerprints(spec)[str(tmp_path)])
    write(tmp_path / "_SUCCESS", "")
    assert len(set(seen)) == 3
    assert fingerprints(spec)[str(tmp_path)] == seen[-1]


def test_a_catalog_table_is_pruned_by_the_window(tmp_path, spark):
    days = "select id y, date_add('2024-01-01', int(id)) day from range(12)"
    spark.sql(f"select *, string(day) `at` from ({days})").write.partitionBy("day").parquet(
        str(tmp_path / "days")
    )
    spark.read.parquet(str(tmp_path / "days")).createTempView("ingest_days")
    (old,) = (tmp_path / "days/day=2024-01-02").glob("*.parquet")
    old.write_text("never opened")
    try:
        data = {"time": "day", "window": {"last": "2d"}}
        done = ingest(tmp_path, train="table:ingest_days", **data, **LAST_TWO_DAYS)
        window = {"last": "2d", "column": "at", "partitions": "day"}
        by_key = ingest(tmp_path, train="table:ingest_days", window=window, **LAST_TWO_DAYS)
    finally:
        spark.catalog.dropTempView("ingest_days")
    assert sorted(done.column("y")) == sorted(by_key.column("y")) == [7, 8]
    with pytest.raises(DataError, match=r"table:ingest_days.*cannot be found"):
        ingest(tmp_path, train="table:ingest_days")


@pytest.mark.parametrize("path", ["store/in", "store/*/site=*/*.csv", "store/in/{site=a b,site=c}"])
def test_a_uri_that_only_spark_reads(tmp_path, spark, path):
    write(tmp_path / "store/in/site=a b/1.csv", "x;y\né;1,5\n".encode("cp1252"))
    write(tmp_path / "store/in/site=c/1.csv", "y;x\n2;f\n")
    spark.conf.set("fs.viewfs.impl.disable.cache", "true")  # or it keeps the first mount
    mount = "fs.viewfs.mounttable.store.link./store"
    spark.conf.set(mount, (tmp_path / "store").as_uri())
    try:
        done = ingest(tmp_path, train=f"viewfs://store/{path}")
    finally:
        spark.conf.unset(mount)
    assert done.table().to_pydict() == {"x": ["é", "f"], "y": [1.5, 2], "site": ["a b", "c"]}


def test_a_glob_is_cut_by_its_folders_and_not_by_their_names():
    assert _below("hdfs://data/*/a.csv", "hdfs://data/day=1/a.csv") == "day=1/a.csv"
    assert _below("hdfs://data/data/", "hdfs://data:8020/data/day=1/a%20b") == "day=1/a b"
    assert _below("hdfs:///data/d?y=1", "hdfs://data/data/day=1/a") == "day=1/a"
