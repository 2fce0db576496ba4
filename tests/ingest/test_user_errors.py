"""Input that cannot be trusted ends in one message, which names the cause and the way out."""

import gzip
import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.ingest.ingesting import ingest, write

from emberfit.errors import DataError, SpecError
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger

ROWS = "x,y\n" + "".join(f"{i},{i * i % 17}.5\n" for i in range(60))


def parquet_bytes():
    buffer = io.BytesIO()
    pq.write_table(pa.table({"y": [1, 2]}), buffer)
    return buffer.getvalue()


USER_ERRORS = {
    "empty": ("", {}, "is empty"),
    "blank": ("\n \n", {}, "is empty"),
    "header only": ("x,y\n", {}, "header but no rows"),
    "truncated row": ("x,y,z\n1,2,3\n4,5,6\n7,8", {}, "truncated"),
    "truncated quote": ('x,y\n"a",1\n"b",2\n"c', {}, "never closed"),
    "truncated gzip": (gzip.compress(ROWS.encode())[:-20], {}, "truncated"),
    "truncated Parquet": (parquet_bytes()[:-20], {}, "truncated"),
    "truncated JSON": ('{"y": 1}\n{"y": 2}\n{"y', {}, "truncated"),
    "JSON document": ('[\n {"y": 1},\n {"y": 2}\n]', {}, "JSON Lines"),
    "binary": (random.Random(0).randbytes(5000), {}, "binary"),
    "zeros": (bytes(5000), {}, "binary"),
    "workbook": (b"\xd0\xcf\x11\xe0" + bytes(50), {}, "workbook"),
    "truncated zip": (b"PK\x03\x04" + bytes(50), {}, "truncated"),
    "late encoding": (ROWS.encode() + b"1,2\n" * 70_000 + b"\xe9,1\n", {}, "data.encoding"),
    "absent target": (ROWS, {"target": "yy"}, r"no column 'yy' \(the target\). Did you mean 'y'"),
    "constant target": ("x,y\n1,5\n2,5\n", {}, "constant"),
    "empty target": ("x,y\n1,\n2,\n", {}, "missing in every row"),
    "text among a target's numbers": ("x,y\n1,low\n2,high\n3,7\n", {}, "must hold numbers.*'low'"),
    "date target": ("x,y\n1,2024-01-01\n2,2024-01-02\n", {}, "numbers or two classes"),
    "text time": ("t,y\nsoon,1\nlate,2\n", {"time": "t"}, "numbers or dates"),
    "misspelt type": (ROWS, {"types": {"xx": "text"}}, "data.types.*Did you mean 'x'"),
    "duplicate names": ("x,y,x\n1,2,3\n", {}, "duplicate column names"),
    "reserved name": ("__life,y\n1,2\n", {}, "reserved"),
    "repeated key": ("u,t,y\na,1,1\nb,1,2\na,1,3\n", {"unit": "u", "time": "t"}, "u a .* t 1"),
    "mixed currencies": ("x,y\n1,$5\n2,€6\n", {}, "mixes currencies"),
    "mixed percentages": ("x,y\n1,50%\n2,0.6\n", {}, "percentages.*data.percent"),
    "day or month": ("x,y\n01/02/2024,1\n03/04/2024,2\n", {}, "'01/02/2024'.*data.date_order"),
    "both day and month": ("x,y\n13/02/2024,1\n02/13/2024,2\n1/2/2024,3\n", {}, "data.date_order"),
    "comma of either kind": ('x,y\n"1,234",1\n"2,500",2\n', {}, "'1,234'.*data.decimal"),
    "point of either kind": ("x;y\n1.234;1\n2.500;2\n", {}, "'1.234'.*data.decimal"),
    "undeclared code": (ROWS + "1,-999\n2,-999\n", {}, "-999.*data.missing.*data.not_missing"),
    "undeclared high code": (ROWS + "9999,1\n9999,2\n", {}, "9999.*values of x"),
    "many bad cells": (ROWS + "oops,1\n" * 9, {}, "9 of 69 rows(.|\n)*line 62: x: 'oops'"),
    "many bad rows": (ROWS + "1,2,3\n" * 9, {}, "max_rejected(.|\n)*3 cell"),
    "unnamed cells": ("x,y\n1,2,3\n4,5,6\n", {}, "names 2 columns|does not fit"),
    "title without header": ("Results\n\n1,2,3\n4,5,6\n", {}, "data.skip"),
    "padded title without header": ("Results,,\n,,\n1,2,3\n4,5,6\n", {}, "data.skip"),
    "commas of both kinds": ("x;y\n1,5;955\n2,5;1,046\n", {}, "'1,046'.*data.decimal"),
    "wrong column count": ("1,2\n3,4\n", {"columns": ["y"]}, "data.columns names 1"),
    "too many columns": (
        ",".join(f"c{i}" for i in range(5000)) + "\n" + "1," * 4999 + "1\n",
        {},
        "limit is 4,096",
    ),
    "too long a line": ("x,y\n" + "a" * 1_100_000 + ",1\n", {}, "limit of 1,000,000"),
}


@pytest.mark.parametrize("case", USER_ERRORS)
def test_refused(tmp_path, case):
    content, data, message = USER_ERRORS[case]
    with pytest.raises(DataError, match=message) as user_error:
        ingest(tmp_path, content, **data)
    assert "rows.csv" in str(user_error.value)


def test_bad_locations(tmp_path):
    write(tmp_path / "mixed/a.csv", "x,y\n1,2\n")
    write(tmp_path / "mixed/b.csv", "z,y\n1,3\n")
    write(tmp_path / "delta/_delta_log/0.json", "{}")
    write(tmp_path / "delta/part.parquet", parquet_bytes())
    messages = {
        "none.csv": "does not exist",
        "*.tsv": "matches no data file",
        "mixed": "different columns: only one has x, z",
        "delta": "table:NAME",
    }
    for name, message in messages.items():
        with pytest.raises(DataError, match=message):
            ingest(tmp_path, train=str(tmp_path / name))


def test_a_code_can_be_declared_either_way(tmp_path):
    content = ROWS + "1,-999\n2,-999.0\n"
    assert ingest(tmp_path, content, missing=-999).column("y")[-2:] == [None, None]
    assert ingest(tmp_path, content, not_missing=-999).column("y")[-2:] == [-999, -999]


def test_a_code_among_its_neighbours_or_seen_once_is_a_value(tmp_path):
    assert ingest(tmp_path, "x,y\n-999,10\n1,900\n2,999\n3,999\n").summary["rows"]["kept"] == 4


def test_only_a_column_in_use_costs_a_row_or_stops_a_run(tmp_path):
    content = "x,z,day,y\n" + "".join(f"{i},{i},1/2/2024,{i}\n" for i in range(40))
    content += "oops,1,1/2/2024,1\n1,oops,1/2/2024,1\n"
    done = ingest(tmp_path, content, spec={"features": {"drop": ["z", "day"]}})
    assert done.types == {"x": "integer", "z": "text", "day": "text", "y": "integer"}
    (reject,) = done.table("rejected").to_pylist()
    assert (reject["line"], reject["reason"]) == (42, "x: 'oops' is not an integer")
    assert "Set aside 1 of 42 rows" in done.summary["headline"][0]


def test_lines_are_counted_past_blank_lines_and_quoted_breaks(tmp_path):
    content = 'Title\n\nx,y\n"a\nb",1\n\nshort\n' + "c,2\n" * 40 + "d,oops\n"
    assert ingest(tmp_path, content).column("line", "rejected") == [7, 48]


@pytest.mark.parametrize(
    "location",
    [
        "jdbc:postgresql://db/x?user=a&password=hunter2",
        "jdbc:mysql://a:hunter2@db/x",
        "s3://a:hunter2@b/x",
    ],
)
def test_a_password_never_enters_a_spec(location):
    with pytest.raises(SpecError, match="take the password out") as user_error:
        parse_spec({"name": "a", "data": {"train": location, "target": "y"}})
    assert "hunter2" not in str(user_error.value)


def test_a_last_row_of_totals_is_set_aside(tmp_path):
    content = "x,y\n" + "".join(f"shop {i},{i}\n" for i in range(30))
    assert ingest(tmp_path, content + "Total,435\n").column("reason", "rejected") == [
        "a row of totals"
    ]
    assert ingest(tmp_path, content + "Total,1\nTotal,2\n").summary["rows"]["rejected"] == 0


def test_words_in_the_test_file_do_not_retype_a_training_column(tmp_path):
    test = write(tmp_path / "test.csv", "x,y\n" + "".join(f"w{i},1\n" for i in range(30)))
    with pytest.raises(DataError, match=r"test.csv: column 'x' holds text such as 'w0'"):
        ingest(tmp_path, ROWS, test=test)


def test_a_stored_login_goes_only_to_the_specs_own_server(tmp_path):
    data = {"train": "jdbc:none:elsewhere", "jdbc": {"table": "t", "connection": "warehouse"}}
    with pytest.raises(SpecError, match="cannot be set for one run"):
        ingest(tmp_path, trigger=Trigger(overridden=["data.train"]), **data)
