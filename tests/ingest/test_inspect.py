"""`emberfit inspect`."""

import pytest
from tests.ingest.ingesting import write


def column(found, name):
    return next(each for each in found["columns"] if each["name"] == name)


def test_air_quality(cli, real_data):
    file = real_data / "tables/air_quality.csv"
    found = cli("inspect", file)
    assert (found["rows"], found["rejected"]) == (9357, 0)
    assert column(found, "T")["mean"] == pytest.approx(9.778305, abs=1e-6)
    assert "data.missing=-200" in found["notes"][0]
    declared = column(cli("inspect", file, "--set", "data.missing=-200"), "T")
    assert (declared["nulls"], declared["mean"]) == (366, pytest.approx(18.317829, abs=1e-6))


def test_an_ambiguity_names_the_setting_that_decides_it(cli, tmp_path, workspace):
    file = write(tmp_path / "rows.csv", 'x,n\n"1,234",1\n"2,500",2\n')
    assert "--set data.decimal=point" in cli("inspect", file, status=2)
    assert column(cli("inspect", file, "--set", "data.decimal=point"), "x")["mean"] == 1867
    assert column(cli("inspect", file, "--set", "data.decimal=,"), "x")["mean"] == 1.867
    assert "Did you mean 'decimal'" in cli("inspect", file, "--set", "data.decimals=.", status=2)
    assert not list(workspace.home.rglob("*.parquet"))


def test_bad_rows_are_shown_and_do_not_stop_it(cli, tmp_path):
    found = cli("inspect", write(tmp_path / "rows.csv", "x,y\n1,2\n3,4\n5,oops\n"))
    assert (found["read"], found["rows"], found["rejected"]) == (3, 2, 1)
    assert found["examples"][0]["line"] == 4
