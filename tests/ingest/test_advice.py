"""Each setting that a message offers settles the matter, when typed in a shell as it is given."""

import re
import shlex
from datetime import date

import pytest
from tests.ingest.exports import workbook
from tests.ingest.ingesting import ingest, write

from emberfit.errors import DataError
from emberfit.spec.load import parse_overrides, parse_spec

NAME = "Pb. (µg=1)"
WORD = r"(?:'[^']*'|\"[^\"]*\"|[^\s'\"])+?"
OPTIONS = re.compile(rf"(?:--set {WORD}(?: (?=--set)|(?=[.,;]?(?:\s|$))))+")
NUMBERS = [str(i % 20 + 0.5) for i in range(40)]
VALUES = list(map(float, NUMBERS))


def rows(cells, name=NAME):
    return f"{name},y\n" + "".join(f"{cell},{i * 5}\n" for i, cell in enumerate(cells))


# The file, what is set already, and the first column after each piece of advice.
CASES = {
    "truncated quote": ('x,y\na,1\n"b,2', {}, [["a", '"b']]),
    "rows or one cell": (
        rows(['"a"', '"b', "c", "d", 'e"']),
        {},
        [["a", "b,5\nc,10\nd,15\ne"], ['"a"', '"b', "c", "d", 'e"']],
    ),
    "title": ("Results\n\n1,2\n4,5\n", {"target": "c1"}, [[1, 4]]),
    "unnamed cells": ("x,z\n3,2,3\n7,5,6\n", {"target": "c1"}, [[3, 7]]),
    "late encoding": (b"x,y\n" + b"a,2\n" * 70_000 + b"\xe9,1\n", {}, [["a"] * 70_000 + ["é"]]),
    "decimal mark": (rows(['"1,234"'] * 2), {}, [[1234] * 2, [1.234] * 2]),
    "date order": (rows(["1/2/2024"] * 2), {}, [[date(2024, 2, 1)] * 2, [date(2024, 1, 2)] * 2]),
    "percentages": (rows(["50%", "0.5"]), {}, [[50, 50], [50, 0.5]]),
    "a few bounds": (
        rows([*NUMBERS, "<2"]),
        {},
        [[*VALUES, 2], [*VALUES, None], [*NUMBERS, "<2"]],
    ),
    "mostly bounds": (
        rows(["< 0.5"] * 40 + ["3.5"], "a.b c"),
        {},
        [[0.5] * 40 + [3.5], [None] * 40 + [3.5], ["< 0.5"] * 40 + ["3.5"]],
    ),
    "unknown bounds": (rows([*NUMBERS, "<LOD"]), {}, [[*VALUES, None], [*NUMBERS, "<LOD"]]),
    "words among numbers": (
        rows(NUMBERS + ["off", "can't say", "*"] * 2),
        {},
        [VALUES + [None] * 6, NUMBERS + ["off", "can't say", "*"] * 2],
    ),
    "words in the target": ("y\n1\n2\nno\nno\nno\n", {}, [[1, 2, None, None, None]]),
    "a code": (rows([*NUMBERS, -999, -999]), {}, [[*VALUES, None, None], [*VALUES, -999, -999]]),
    "a second code": (
        rows([*NUMBERS, -1, -999, -999]),
        {"missing": -1},
        [[*VALUES, None, None, None], [*VALUES, None, -999, -999]],
    ),
    "a code that is real elsewhere": (
        rows([*NUMBERS, -1, "99.00", "99.00"]),
        {"missing": -1},
        [[*VALUES, None, None, None], [*VALUES, None, 99, 99]],
    ),
}


def followed(advice, data):
    """The `data` section after these options, as a shell passes them."""
    overrides = parse_overrides(shlex.split(advice)[1::2])
    spec = parse_spec({"name": "a", "data": {"target": "y"} | data}, overrides=overrides)
    return spec.data.model_dump(exclude_defaults=True)


def advice_for(folder, data):
    with pytest.raises(DataError) as user_error:
        ingest(folder, **data)
    return OPTIONS.findall(str(user_error.value))


@pytest.mark.parametrize("case", CASES)
def test_advice(tmp_path, case):
    content, data, expected = CASES[case]
    data = data | {"train": write(tmp_path / "rows.csv", content)}
    runs = [ingest(tmp_path, **followed(each, data)) for each in advice_for(tmp_path, data)]
    assert [run.table()[0].to_pylist() for run in runs] == expected
    assert not any(run.summary["rows"]["rejected"] for run in runs)


def test_advice_for_words_in_the_test_file(tmp_path):
    data = {"train": write(tmp_path / "a", rows([1, 2])), "test": write(tmp_path / "b", rows("ab"))}
    (advice,) = advice_for(tmp_path, data)
    assert ingest(tmp_path, **followed(advice, data)).column(NAME) == ["1", "2"]


def test_advice_for_several_sheets(cli, tmp_path):
    sheets = {"Q1 2024": [["x", "y"], [1, 2]], "Q2 2024": [["x", "y"], [3, 4]]}
    message = cli("inspect", write(tmp_path / "book.xlsx", workbook(**sheets)), status=2)
    assert cli("inspect", shlex.split(message.partition("as in ")[2])[0])["columns"][0]["mean"] == 1


def test_no_quote_on_the_command_line(cli, tmp_path):
    file = write(tmp_path / "rows.csv", 'x,y\n"a",1\na,2\n')
    assert cli("inspect", file, *shlex.split("--set data.quote=''"))["columns"][0]["distinct"] == 2


@pytest.mark.parametrize(
    "typed", ["delimiter=|", "delimiter=#", "escape=", "missing=-", "missing=no", "missing=NULL"]
)
def test_marks_and_cells_stay_as_typed(typed):
    key, value = typed.split("=")
    assert parse_overrides([f"data.{typed}"]) == {f"data.{key}": value}
