"""`emberfit density` and `emberfit smooth`, as a user runs them."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tests.kernels import direct

from emberfit.kernels.table import InputTable

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
WHOLE = np.append(RNG.integers(0, 1000, 298), [0, 999])
DAYS = 19_000 + np.arange(300) / 8
ODD = "a.`b` $\\x$ <script>"


@pytest.fixture(scope="module")
def table():
    times = (DAYS * 86_400).astype("int64") * 10**9
    return pa.table(
        {
            "Value": X,
            ODD: np.append(X[:297], [np.nan, np.inf, -np.inf]),
            "whole": WHOLE.astype("uint32"),
            "price": [Decimal(int(cents)) / 100 for cents in WHOLE],
            "nanos": pa.array(times, pa.timestamp("ns")),
            "micros": pa.array(times // 1000, pa.timestamp("us", "Asia/Tokyo")),
            "day": pa.array(DAYS.astype("int32"), pa.date32()),
            "same": np.append(np.ones(299), np.nan),
            "kind": pa.array(["<i>", "_b", None] * 100).dictionary_encode(),
            "clock": pa.array(np.arange(300), pa.time64("ns")),
        }
    )


@pytest.fixture(scope="module")
def file(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "my rows.parquet"
    pq.write_table(table, path)
    return path


def test_density_reads_parquet_of_every_type_in_place(cli, file):
    expected = {"value": X, ODD: X[:297], "whole": WHOLE, "price": WHOLE / 100}
    expected |= {"nanos": DAYS, "micros": DAYS, "day": np.floor(DAYS)}
    columns = [f"--column={name}" for name in (*expected, "same")]
    found = cli("density", file, *columns, "--bandwidth", 20, "--grid", 64)

    assert [curve["column"] for curve in found["curves"]] == list(expected)
    for curve, values in zip(found["curves"], expected.values(), strict=True):
        grid = np.linspace(values.min(), values.max(), 64)
        np.testing.assert_allclose(curve["x"], grid, rtol=1e-14)
        np.testing.assert_allclose(curve["y"], direct.density(values, grid, 20), rtol=1e-9)
    assert found["curves"][1]["left_out"] == {"infinite": 2, "missing": 1}
    assert "constant (299 rows)" in found["skipped"][0]["reason"]
    assert "ingest" not in found["seconds"]
    page = Path(found["report"]).read_text()
    assert "<script>" not in page
    assert "$\\x$ &lt;script&gt;</text>" in page


def test_smooth_by_a_partition_column_with_nulls_in_gaps(cli, table, tmp_path):
    pq.write_to_dataset(table.select(["Value", "whole", "kind"]), tmp_path / "parts", ["kind"])
    options = ("--x", "whole", "--y", "value", "--by", "kind", "--degree", 1, "--bandwidth", 9)
    grid = "grid={points: 50, spacing: random}"
    found = cli("smooth", tmp_path / "parts", *options, "--set", grid)

    assert [curve["group"] for curve in found["curves"]] == ["<i>", "_b", None]
    for start, curve in enumerate(found["curves"]):
        x, y, at = WHOLE[start::3], X[start::3], np.array(curve["x"])
        assert None in curve["y"]
        expected = direct.regression(x, y, at, 9, degree=1)
        np.testing.assert_allclose(np.array(curve["y"], float), expected, atol=1e-9)
    saved = pq.read_table(Path(found["run_dir"]) / "smooth" / "curves.parquet")
    assert saved["y"].to_pylist() == [y for curve in found["curves"] for y in curve["y"]]
    assert "<i>" not in Path(found["report"]).read_text()


@pytest.mark.parametrize("statistics", [True, False])
def test_an_undeclared_code_is_refused_in_place_as_after_ingest(cli, tmp_path, statistics):
    coded = np.where(np.arange(300) % 50, X, -999)
    rows, path = pa.table({"near": WHOLE, "Coded": coded}), tmp_path / "rows.parquet"
    pq.write_table(rows, path, write_statistics=statistics)
    message = cli("smooth", path, "--x", "near", "--y", "coded", status=2)
    assert "-999 appears 6 times, far from the other values of coded" in message
    assert cli("density", path, "--column", "near")["curves"][0]["rows"] == 300


@pytest.mark.parametrize(("hole", "passes"), [(0.0, 1), (None, 1), (np.nan, 3)])
def test_footers_save_a_pass_unless_they_miss_something(cli, tmp_path, monkeypatch, hole, passes):
    x, made, run = np.random.default_rng(0).normal(size=20_000), [], InputTable.reduce
    monkeypatch.setattr(InputTable, "reduce", lambda *given: made.append(1) or run(*given))
    pq.write_table(pa.table({"x": [*x, hole]}), tmp_path / "x.parquet", row_group_size=7000)
    (curve,) = cli("density", tmp_path / "x.parquet", "--column=x", "--bandwidth=0.3")["curves"]
    x = np.append(x, 0) if hole == 0 else x
    assert (len(made), curve["rows"], curve["left_out"]["missing"]) == (passes, len(x), hole != 0)
    np.testing.assert_allclose(curve["y"], direct.density(x, np.array(curve["x"]), 0.3), atol=1e-12)


def test_the_report_draws_masses_contours_cycles_and_quantiles(cli, table, tmp_path):
    def page(command, *options):
        return Path(cli(command, path, *options)["report"]).read_text()

    path = tmp_path / "rows.parquet"
    pq.write_table(table.append_column("capped", [np.minimum(WHOLE, 900)]), path)
    drawn = page("density", "--column=capped", "--column=value", "--joint", "--above=500")
    assert f">{np.mean(WHOLE >= 900):.1%} at exactly 900</text>" in drawn
    assert f">{np.mean(WHOLE > 500):.2%}<" in drawn
    assert ">95% of rows</text>" in drawn
    drawn = page("smooth", "--x=micros", "--y=value", "--period=1", "--quantile=0.95")
    for words in ("micros: time of day (UTC)", "12:00", "p95"):
        assert f">{words}</text>" in drawn


def test_a_command_imports_no_pyspark_or_matplotlib(file, tmp_path):
    script = "import sys; sys.modules.update(pyspark=None, matplotlib=None)"
    script += "; from emberfit.cli import main; main()"
    arguments = ["density", file, "--column", "value", "--home", tmp_path]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_files_in_plain_subfolders_are_all_read(cli, table, tmp_path):
    (tmp_path / "rows" / "older").mkdir(parents=True)
    for name in ("new.parquet", "older/old.parquet"):
        pq.write_table(table.select(["Value"]), tmp_path / "rows" / name)
    assert cli("density", tmp_path / "rows", "--column", "value")["curves"][0]["rows"] == 600


def test_a_file_with_no_rows_is_explained(cli, table, tmp_path):
    pq.write_table(table[:0], tmp_path / "none.parquet")
    assert "no rows" in cli("density", tmp_path / "none.parquet", "--column", "value", status=2)


def test_a_delta_table_is_not_read_as_plain_parquet(cli, table, tmp_path):
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    (tmp_path / "delta" / "_delta_log" / "0.json").write_text("{}")
    pq.write_table(table, tmp_path / "delta" / "part.parquet")
    assert "Delta" in cli("density", tmp_path / "delta", "--column", "value", status=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--column valeu", "no column 'valeu'. Did you mean 'Value'?"),
        ("--column same", "No curve for same: it is constant"),
        ("--column value --bandwidth 0", "bandwidth: must be a finite number above 0"),
        ("--column value --bandwidth scot", "Did you mean 'scott'?"),
        ("--column value --grid 1", "grid.points"),
        ("--column value --kernel box", "'epanechnikov'"),
        ("--column value --set compare.reference=nowhere", "not the folder of a finished"),
    ],
)
def test_bad_usage_is_explained(cli, file, options, message):
    assert message in cli("density", file, *options.split(), status=2)


def test_text_is_refused_and_a_constant_sinks_no_other_column(cli, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,same,word\n" + "".join(f"{x},1,w{x}\n" for x in X))
    found = cli("density", path, "--column", "X", "--column", "same")
    assert [curve["column"] for curve in found["curves"]] == ["X"]
    assert "'word' holds text" in cli("density", path, "--column", "word", status=2)


def test_melbourne_keeps_its_seasons_and_loses_its_weather(cli, real_data):
    path = real_data / "tables" / "melbourne_min_temperature.csv"
    (curve,) = cli("smooth", path, "--x", "Date", "--y", "Temp")["curves"]
    assert 14 < curve["bandwidth"] < 60
    is_cold = np.array(curve["y"]) < np.mean(curve["y"])
    assert (np.diff(is_cold.astype(int)) == 1).sum() == 10


def test_an_alert_gives_status_3_and_the_whole_outcome(cli, tmp_path):
    def density(shift, *options, status=0):
        pq.write_table(pa.table({"x": X + shift}), tmp_path / "rows.parquet")
        return cli("density", tmp_path / "rows.parquet", "--column", "x", *options, status=status)

    against = ("--set", f"compare.reference={density(0)['run_dir']}")
    assert density(2, *against)["alerts"] == []
    found = density(2, *against, "--set", "compare.threshold=auto", status=3)
    assert "x has moved" in found["alerts"][0]
    assert found["curves"][0]["y"]
    assert Path(found["report"]).exists()
    assert "has another period" in density(2, *against, "--period=3", status=2)
