"""Numbers with a unit of measure."""

import pandas as pd
import pytest
from tests.ingest.ingesting import ingest, use_small_fragments

from emberfit.errors import DataError


def table(cells):
    return "x,y\n" + "".join(f'"{cell}",{at}.5\n' for at, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["74 bhp", "88.5BHP", " bhp", "90", "", "-"], [74, 88.5, None, 90, None, None]),
        (["1,248 CC", "796 cc"], [1248, 796]),
        (["3.5kg", "-1e3 kg", "2e3"], [3.5, -1000, 2000]),
        (["12 m²", "14\xa0m2"], [12, 14]),
        (["90 km/h", "120 KM/H"], [90, 120]),
        (["5.5 l/100km", "7 L/100 km"], [5.5, 7]),
        (["-3 °C", "21°C"], [-3, 21]),
        (["900 sq ft", "750 Sq.Ft."], [900, 750]),
        (["5 mW", "6 mw"], [5, 6]),
        (["12 in", "14 in"], [12, 14]),
    ],
)
def test_numbers_with_one_unit(tmp_path, cells, values):
    done = ingest(tmp_path, table(cells))
    assert done.column("x") == values
    assert list(done.summary["units"]) == ["x"]


@pytest.mark.parametrize(
    "cells",
    [
        ["22.7 kmpl"] * 99 + ["17 km/kg"],
        ["69Nm"] * 99 + ["69Nm@ 3500rpm"],
        ["74 bhp"] * 99 + ["55 ps"],
        ["74 kg"] * 99 + ["55%"],
        ["5 mW", "5 MW"],
        ["5k", "12k", "500"],
        ["3 May", "4 May"],
        ["10 AM", "11 AM"],
        ["4th", "5th"],
        ["007A", "120A"],
    ],
)
def test_other_cells_stay_text_and_cost_no_row(tmp_path, cells):
    assert ingest(tmp_path, table(cells)).column("x") == cells


@pytest.mark.parametrize("data", [{"types": {"x": "text"}}, {"unit": "x"}])
def test_the_spec_keeps_text(tmp_path, data):
    assert ingest(tmp_path, table(["1A", "2A"]), **data).column("x") == ["1A", "2A"]


def test_a_target_in_parquet_with_a_missing_code(tmp_path):
    pd.DataFrame({"x": [1, 2, 3], "y": ["3 kg", "-1 kg", "5 kg"]}).to_parquet(tmp_path / "rows.pq")
    assert ingest(tmp_path, train=str(tmp_path / "rows.pq"), missing=-1).column("y") == [3, None, 5]


@pytest.mark.parametrize(("last", "kind"), [("9 KG", "integer"), ("9 lb", "text")])
def test_every_fragment_has_a_say(tmp_path, monkeypatch, last, kind):
    use_small_fragments(monkeypatch, 500)
    done = ingest(tmp_path, table(["7"] * 150 + ["8 kg"] * 300 + [last]))
    assert (done.types["x"], done.summary["rows"]["rejected"]) == (kind, 0)


def test_advice_names_the_stray_word(tmp_path):
    with pytest.raises(DataError, match=r"data\.missing\S*=unknown"):
        ingest(tmp_path, table(["74 bhp", "75 bhp", "76 bhp", "unknown"]))
