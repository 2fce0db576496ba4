"""A small table, and ways to write it."""

import io
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl

X, Y = np.random.default_rng(0).normal([[20], [50]], 3, (2, 60)).round(2).tolist()
ITEMS = ["valve", "flange", "seal"] * 20
HOURS = [datetime(2024, 3, 15, tzinfo=UTC) + timedelta(hours=i) for i in range(60)]
TABLE = {"item": ITEMS, "x": X, "y": Y}


def text(table, delimiter=",", header=True):
    rows = [list(table)] * header + list(zip(*table.values(), strict=True))
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def changed(cells, changes):
    return [changes.get(index, cell) for index, cell in enumerate(cells)]


def inserted(content, line, extra):
    rows = content.splitlines(keepends=True)
    return "".join([*rows[:line], extra, *rows[line:]])


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()
