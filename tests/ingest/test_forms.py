"""Every way of writing a table gives the rows of its clean file."""

import bz2
import csv
import gzip
import io
import json
from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.ingest.ingesting import ingest, taken_in, write

from emberfit.stages.explore import Inspection

ROWS = [
    {"city": "Köln", "day": date(2024, 1, 31), "count": 1200, "y": 1234.5},
    {"city": "São Paulo", "day": date(2024, 2, 1), "count": None, "y": -0.25},
    {"city": "Oslo", "day": date(2023, 12, 5), "count": 7, "y": 3.0},
]
CLEAN = """city,day,count,y
Köln,2024-01-31,1200,1234.5
São Paulo,2024-02-01,,-0.25
Oslo,2023-12-05,7,3.0
"""
SEMICOLONS = CLEAN.replace(",", ";")


def swapped(text, **cells):
    """The text with each column's cells replaced."""
    old = {
        "day": ["2024-01-31", "2024-02-01", "2023-12-05"],
        "y": ["1234.5", "-0.25", "3.0"],
        "count": ["1200"],
    }
    for name, new in cells.items():
        for before, after in zip(old[name], new, strict=True):
            text = text.replace(before, after)
    return text


FORMS = {
    "commas": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "runs of spaces": CLEAN.replace("São Paulo", '"São Paulo"')
    .replace(",,", ",NA,")
    .replace(",", "   "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": swapped(CLEAN, y=['"1234,5"', '"-0,25"', '"3,0"']),
    "thousands commas": swapped(CLEAN, y=['"1,234.5"', "-0.25", "3.0"], count=['"1,200"']),
    "thousands points": swapped(SEMICOLONS, y=["1.234,5", "-0,25", "3,0"], count=["1.200"]),
    "thousands spaces": swapped(SEMICOLONS, y=["1\xa0234,5", "-0,25", "3"], count=["1 200"]),
    "thousands apostrophes": swapped(SEMICOLONS, y=["1'234.5", "-0.25", "3"], count=["1'200"]),
    "dollars": swapped(CLEAN, y=['"$1,234.50"', "-$0.25", "$3"]),
    "euros": swapped(SEMICOLONS, y=["1.234,50 €", "-0,25 €", "3 €"]),
    "percent signs": swapped(CLEAN, y=["1234.5%", "-0.25 %", "3%"]),
    "accountants' minus": swapped(CLEAN, y=["+1234.5", "(0.25)", "3"]),
    "typographic minus": swapped(CLEAN, y=["1.2345e3", "−0.25", "3."]),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16, big end first": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded cells": CLEAN.replace(",", " ,  "),
    "padded quotes": CLEAN.replace(",", ", ").replace("1234.5", '"1,234.5"'),
    "a title": "Sales, by city\n\n" + CLEAN,
    "a spreadsheet's title": "Sales,,,\nExported,2024-03-01,,\n,,,\n" + CLEAN,
    "group names above": "Where,When,What,How much\n" + CLEAN,
    "comments": "# made by hand\n# in 2024\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\nOslo", "\n\n,,,\n  \n,\nOslo") + "\n,,,\n",
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "one trailing separator": CLEAN.replace("3.0", "3.0,"),
    "another letter case": CLEAN.replace(",y\n", ",Y\n"),
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "N/A", "NULL", "?", "-")
    },
    "day first": swapped(CLEAN, day=["31/01/2024", "01/02/2024", "05/12/2023"]),
    "month first": swapped(CLEAN, day=["1/31/24", "2/1/24", "12/5/23"]),
    "dotted dates": swapped(CLEAN, day=["31.01.2024", "1.2.2024", "05.12.2023"]),
    "year first": swapped(CLEAN, day=["2024/01/31", "2024/2/1", "2023/12/05"]),
    "month names": swapped(SEMICOLONS, day=["31 Jan 2024", "February 1st, 2024", "05-DEC-23"]),
    "a ruled line": CLEAN.replace(",y\n", ",y\n----,---,-----,-\n"),
    "symbols that pass for Windows-1252": CLEAN.replace("ö", "o\u0308").replace("-0.25", "−0.25"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "bzip2 with small blocks": bz2.compress(CLEAN.encode(), 1),
    "JSON Lines": "".join(json.dumps(row, default=str) + "\n\n" for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_rows(tmp_path, form):
    done = ingest(tmp_path, FORMS[form])
    assert done.table().to_pylist() == ROWS
    assert done.types == {"city": "text", "day": "date", "count": "integer", "y": "number"}
    assert done.summary["rows"]["rejected"] == 0


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 2.5  \n3 4.5  \n", {"c0": [1, 3], "c1": [2.5, 4.5]}),
        ("1,5 2,5\n3,5 4,5\n", {"c0": [1.5, 3.5], "c1": [2.5, 4.5]}),
        ("a,1\nb,2\n", {"c0": ["a", "b"], "c1": [1, 2]}),
        ("NA,1\n5,2\n", {"c0": [None, 5], "c1": [1, 2]}),
        ("# note\n1,2\n3,4\n", {"c0": [1, 3], "c1": [2, 4]}),
        ('x,n\n"$1,200",1\n$5,2\n', {"x": [1200, 5], "n": [1, 2]}),
        ("x\nJan 5, 2024\n", {"x": [date(2024, 1, 5)]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("city\nNew York\nParis\nLos Angeles\n", {"city": ["New York", "Paris", "Los Angeles"]}),
        ("Temp, C;Rain, mm\n1,5;2,5\n3,5;4,5\n", {"Temp, C": [1.5, 3.5], "Rain, mm": [2.5, 4.5]}),
        (",a\n0,1.5\n1,2.5\n", {"c0": [0, 1], "a": [1.5, 2.5]}),
        ("0,1\n0.5,1.5\n2.5,3.5\n", {"0": [0.5, 2.5], "1": [1.5, 3.5]}),
        ("land,2019,2020\nA,1,2\nB,3,5\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 5]}),
        ("Made,2024-01-31\n\nday,x\n2024-01-01,1\n", {"day": [date(2024, 1, 1)], "x": [1]}),
        ('a,b\n"x, ""y""\nz",1\n5" pipe,2\n', {"a": ['x, "y"\nz', '5" pipe'], "b": [1, 2]}),
        ('a,b\n"x \\" y",1\n"z",2\n', {"a": ['x " y', "z"], "b": [1, 2]}),
        ("a,b\nTrue,None\nno,Some\n", {"a": [True, False], "b": ["None", "Some"]}),
        ("a,b\ninf,1\n1.5,2\nNaN,3\n", {"a": [None, 1.5, None], "b": [1, 2, 3]}),
        ("a,b\n007,0x1F\n120,12\n", {"a": ["007", "120"], "b": ["0x1F", "12"]}),
        (
            "a,b\n9007199254740993,12345678901234567890123\n1,2\n",
            {"a": [9007199254740993, 1], "b": ["12345678901234567890123", "2"]},
        ),
        (
            '{"a": {"b": 1}, "c": [1]}\n{"a": {"b": 2.5}, "d": true}\n',
            {"a.b": [1.0, 2.5], "c": ['["1"]', None], "d": [None, True]},
        ),
    ],
)
def test_headers_and_types(inspected, content, expected):
    assert inspected(content) == expected


@pytest.fixture
def inspected(tmp_path):
    def read(content, **data):
        return taken_in(
            Inspection(data={"train": write(tmp_path / "rows", content), **data}), tmp_path
        ).to_pydict()

    return read


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 14:05",
        "2024-01-31T14:05:00.000Z",
        "2024-01-31 15:35:00+01:30",
        "2024-01-31 09:05:00 -0500",
        "31/01/2024 14.05.00",
        "1/31/2024 2:05 PM",
        "Wed, 31 Jan 2024 14:05:00 GMT",
    ],
)
def test_times(inspected, cell):
    moment = datetime(2024, 1, 31, 14, 5, tzinfo=UTC)
    assert inspected(f"at;n\n{cell};1\n{cell};2\n")["at"] == [moment, moment]


@pytest.mark.parametrize(
    ("content", "data", "expected"),
    [
        ('x,n\n"1,234",1\n', {"decimal": "."}, [1234]),
        ('x,n\n"1,234",1\n', {"decimal": ","}, [1.234]),
        ("x,n\n01/02/2024,1\n", {"date_order": "mdy"}, [date(2024, 1, 2)]),
        ("x,n\n24-02-01,1\n", {"date_order": "ymd"}, [date(2024, 2, 1)]),
        ("x,n\n01/02/2024,13/02/2024\n", {}, [date(2024, 2, 1)]),
        ("x,n\n20240131,1\n20240201,2\n", {"time": "x"}, [date(2024, 1, 31), date(2024, 2, 1)]),
        ("x,n\n007,1\n", {"types": {"X": "integer"}}, [7]),
        ("x,n\n7,1\n", {"types": {"x": "text"}}, ["7"]),
        ("x;n\n-200,0;1\n1,5;2\nerror;3\n", {"missing": [-200, "error"]}, [None, 1.5, None]),
        ("x,n\n0,0\n1,0\n", {"missing": {"n": 0}}, [0, 1]),
        ("x,n\nNA,1\nDE,2\n", {"not_missing": "NA"}, ["NA", "DE"]),
        ("x,n\nЖизнь,1\n".encode("cp1251"), {"encoding": "cp1251"}, ["Жизнь"]),
        ("x:n\n1:2\n", {"delimiter": ":"}, [1]),
        ('x,n\n"a,1\nb,2\n', {"quote": ""}, ['"a', "b"]),
        ("a,b\nx,n\nc,d\n", {"skip": 1}, ["c"]),
        ("a,b\nc,d\n", {"header": False, "columns": ["x", "n"]}, ["a", "c"]),
        ("x,n\n1,2\n", {"columns": ["only", "without", "header"]}, [1]),
    ],
)
def test_the_spec_decides(inspected, content, data, expected):
    assert inspected(content, **data)["x"] == expected


def test_names_keep_their_characters_and_take_the_specs_case(tmp_path):
    names = ["a b", "c.d", "e[0]", "é`f", "Y (kg)"]
    done = ingest(tmp_path, ",".join(names) + "\n1,2,3,4,5\n2,3,4,5,7\n", target="y (KG)")
    assert list(done.types) == [*names[:-1], "y (KG)"]


def test_a_folder_may_differ_in_column_order_and_dialect(tmp_path):
    write(tmp_path / "in/a.csv", "x,y\n1,2\n")
    write(tmp_path / "in/b.csv.gz", gzip.compress(b"Y;X\n4;3\n"))
    write(tmp_path / "in/c.csv", "")
    write(tmp_path / "in/_SUCCESS", "done")
    assert ingest(tmp_path, train=str(tmp_path / "in")).table().to_pydict() == {
        "x": [1, 3],
        "y": [2, 4],
    }
    assert ingest(tmp_path, train=str(tmp_path / "in/[ab].*")).column("y") == [2, 4]


words = st.text("abcxyzé ,;|\t\"'\n", min_size=1, max_size=8).map(lambda text: f"w{text}w")
amounts = st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)
days = st.dates(date(1950, 1, 1), date(2050, 1, 1))
rows = st.lists(
    st.tuples(words, days, st.none() | st.integers(-(2**63) + 1, 2**63 - 1), amounts),
    min_size=2,
    max_size=12,
)


@settings(max_examples=150)
@given(
    rows=rows,
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ",")]),
    day_format=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    missing=st.sampled_from(["", "NA", "NULL"]),
    title=st.sampled_from(["", "A report\n\n"]),
)
def test_tables_survive_any_dialect(
    inspected, rows, delimiter, marks, day_format, encoding, line_end, quoting, missing, title
):
    rows = [*rows, ("last", date(2024, 1, 31), 1, 0.25)]  # settles the order of day and month
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerow(["word", "day", "count", "amount"])
    for word, day, count, amount in rows:
        number = f"{amount:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
        writer.writerow(
            [word, day.strftime(day_format), missing if count is None else count, number]
        )
    found = inspected(
        (title + text.getvalue()).encode(encoding), not_missing=[-99, -200, -999, 999]
    )
    assert list(zip(*found.values(), strict=True)) == rows
