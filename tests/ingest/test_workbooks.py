"""Workbooks and zip files."""

import io
import zipfile
from datetime import UTC, date, datetime

import pytest
from tests.ingest.exports import TABLE, text, workbook

from emberfit.errors import DataError


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, text(TABLE))
    return content.getvalue()


def test_a_zip_of_one_table(read):
    assert read(zipped("a/rows.csv", "__MACOSX/a/._rows.csv", "README.txt")) == TABLE
    with pytest.raises(DataError, match="holds 2 data files"):
        read(zipped("a.csv", "b.csv"))


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbook(read, decimal):
    table = {
        "day": [date(2024, 1, 2), date(2024, 2, 1)],
        "at": [datetime(2024, 1, 2), datetime(2024, 1, 2, 14, 5)],
        "zip": ["02134", "10001"],
        "note": ['"a\tb', "c,\nd"],
        "ok": [True, False],
        "count": [4000787030016, None],
        "y": [1.234, 2.0],
    }
    first, second = zip(*table.values(), strict=True)
    rows = [[], ["Sales, by day"], ["Made", date(2024, 3, 1)], [], [*table], first, [], second]
    content = workbook(Notes=[["Read me"], ["first"]], Sales=[[None, *row] for row in rows])
    instants = [moment.replace(tzinfo=UTC) for moment in table["at"]]
    assert read(content, decimal=decimal) == table | {"at": instants}


def test_the_named_columns_or_the_location_choose_a_sheet(read, tmp_path):
    content = workbook(Sites=[["a", "b"], [1, 2]], Sales=[["x", "y"], [3, 4]])
    assert read(content, "book.xlsx", time="x") == {"x": [3], "y": [4]}
    with pytest.raises(DataError, match=r"several sheets.*book.xlsx#Sites"):
        read(content, "book.xlsx")
    assert read(None, "book.xlsx#sites") == {"a": [1], "b": [2]}
    with pytest.raises(DataError, match=r"no sheet 'Sale'. Did you mean 'Sales'"):
        read(None, "book.xlsx#Sale")
