"""The file that `score` writes: what it keeps of the input, and what it must never harm."""

import csv
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.ingest.ingesting import use_small_fragments

from emberfit.stages import drift

OWN = {
    "area.m2": ["101,250", "-999", "80,50"],
    "rooms": ["3", "2", "NA"],
    "town": ["aix", " Nice ", "NA"],
    "id": ["12345678901234567", "12345678901234568", ""],
    "mixed id": ["12345678901234567", "1,5", "2"],
    "code": ["007", "12", "NA"],
    "cost": ["1,10", "2,50", "-1e-5"],
    "share": ["-5%", "7%", "8%"],
    "day": ["31/01/2024", "01/02/2024", ""],
    "note": ["=1+1", 'say "a;b"', "-x"],
}


@pytest.fixture
def rows(houses, tmp_path):
    pd.DataFrame(OWN).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    return tmp_path / "rows.csv"


def test_csv_keeps_each_cells_text(cli, rows, tmp_path):
    cli("score", "houses", rows, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        found = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    assert {name: found[name] for name in OWN} == OWN | {"note": ["'=1+1", 'say "a;b"', "'-x"]}


def test_parquet_is_text_only_where_a_type_would_change_a_value(cli, rows, tmp_path):
    cli("score", "houses", rows, "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet", columns=list(OWN)).to_pydict() == OWN | {
        "area.m2": [101.25, -999, 80.5],
        "rooms": [3, 2, None],
        "id": [12345678901234567, 12345678901234568, None],
        "cost": [1.1, 2.5, -1e-5],
        "day": [date(2024, 1, 31), date(2024, 2, 1), None],
    }


def test_parquet_input_keeps_its_own_types(cli, houses, tmp_path):
    table = pa.table(
        {
            "area.m2": pa.array([90.5], pa.float32()),
            "rooms": pa.array([2], pa.int8()),
            "town": ["Aix"],
            "amount": [Decimal("12345678901234567.891")],
            "at": pa.array([1_700_000_000_123_456_789], pa.timestamp("ns")),
            "tags": [["a", "b"]],
        }
    )
    pq.write_table(table, tmp_path / "rows.parquet")
    for out in ("out.csv", "out.parquet"):
        cli("score", "houses", tmp_path / "rows.parquet", "--out", tmp_path / out)
    assert pq.read_table(tmp_path / "out.parquet", columns=table.column_names) == table
    assert "12345678901234567.891" in (tmp_path / "out.csv").read_text()


def test_a_fleet_in_many_parts_keeps_its_order(cli, pumps, tmp_path, monkeypatch):
    rows, path = pumps.sample(frac=1, random_state=0), tmp_path / "rows.csv"
    rows.to_csv(path, index=False)
    whole = pd.read_csv(cli("score", "pumps", path, "--out", tmp_path / "whole.csv")["out"])
    use_small_fragments(monkeypatch, 4000)
    in_parts = pd.read_csv(cli("score", "pumps", path, "--out", tmp_path / "parts.csv")["out"])
    assert in_parts.noise.tolist() == rows.noise.tolist()
    pd.testing.assert_frame_equal(in_parts, whole)


def test_no_input_is_overwritten_under_any_of_its_names(cli, pumps, tmp_path):
    (data := tmp_path / "data").mkdir()
    (links := tmp_path / "links").mkdir()
    for path in (rows := data / "rows.csv", other := tmp_path / "other.csv"):
        pumps.to_csv(path, index=False)
    (links / "link.csv").symlink_to(rows)
    before = rows.read_bytes()
    for source in (rows, data, data / "*.csv", f"file://{rows}", links, f"file://{links}/*.csv"):
        for out in (rows, f"file://{rows}", f"file://{links}/link.csv"):
            for arguments in ([source], [other, "--history", source]):
                user_error = cli("score", "pumps", *arguments, "--out", out, status=2)
                assert "part of the input" in user_error
    assert rows.read_bytes() == before


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_file_that_is_replaced_keeps_its_mode(cli, rows, tmp_path, name):
    (out := tmp_path / name).touch(0o600)
    cli("score", "houses", rows, "--out", out)
    assert (out.stat().st_mode & 0o777, out.stat().st_size > 0) == (0o600, True)


@pytest.mark.parametrize("harm", [lambda out: out.unlink(), lambda out: out.write_text("other")])
def test_a_resumed_run_writes_its_file_again(cli, rows, tmp_path, monkeypatch, harm):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = tmp_path / "out.csv"
    with monkeypatch.context() as patch:
        patch.setattr(drift, "run", interrupt)
        cli("score", "houses", rows, "--out", out, status=1)
    written = out.read_text()
    harm(out)
    cli("score", "houses", rows, "--out", out)
    assert out.read_text() == written
