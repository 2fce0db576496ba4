"""The Python interface, on each kind of table."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from html import unescape
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from tests.regression import linear_rows

import emberfit
from emberfit.errors import DataError, SpecError, UserError

RIDGE = {"train.families": ["ridge"], "split.folds": 0}
ADDED = ["prediction", "lower", "upper", "problem", "warning"]
ROWS = linear_rows().assign(town=["Aix", "Nice", None] * 200)
KINDS = [lambda rows: rows, pl.from_pandas, pa.Table.from_pandas]


@pytest.fixture(autouse=True)
def home(workspace, monkeypatch):
    monkeypatch.setenv("EMBERFIT_HOME", str(workspace.home))


@pytest.fixture
def from_file(cli, tmp_path):
    """What the commands give for the same rows."""
    ROWS.to_parquet(path := tmp_path / "rows.parquet")
    fitted = cli("fit", path, "--target=y", "--set=train.families=ridge", "--set=split.folds=0")
    scored = cli("score", "rows", path, "--out", tmp_path / "out.parquet")
    return fitted, pd.read_parquet(scored["out"])


def test_each_kind_of_table_gives_what_the_commands_give(from_file, cli, workspace, tmp_path):
    fitted, scored = from_file
    for number, kind in enumerate(KINDS):
        model = emberfit.fit(kind(ROWS), target="y", name=f"m{number}", settings=RIDGE)
        assert model.metrics == fitted["metrics"]
        found = emberfit.load(f"m{number}").predict(kind(ROWS))
        assert type(found) is type(kind(ROWS))
        assert pa.table(found).column_names == [*ROWS, *ADDED]
        assert_allclose(found["prediction"], scored.prediction, rtol=1e-12)
    assert_allclose(model.predict(tmp_path / "rows.parquet").upper, scored.upper, rtol=1e-12)
    assert cli("runs", "m0")["runs"][0]["champion"]
    assert not list(Path(workspace.runs, "_tables").iterdir())


def test_a_spark_table_stays_in_spark(from_file, spark, monkeypatch):
    fitted, scored = from_file
    rows = spark.createDataFrame(ROWS.assign(at=pd.Timestamp("2026-01-01 12:00")))
    for leaves in ("toPandas", "toArrow", "toLocalIterator"):
        monkeypatch.setattr(rows, leaves, None)
    model = emberfit.fit(rows, target="y", drop="at", settings=RIDGE)
    assert model.run.executor.session is spark
    assert model.metrics["test"] == pytest.approx(fitted["metrics"]["test"])
    found = model.predict(rows)
    assert found.dtypes[: len(rows.dtypes)] == rows.dtypes
    assert_allclose(
        found.toPandas().sort_values("a").prediction, scored.sort_values("a").prediction
    )
    assert len(emberfit.density(rows, column="y", grid=8).curves) == 8


def test_a_pandas_index_is_kept_and_is_a_column_only_if_it_has_a_name():
    rows = ROWS.set_axis(pd.date_range("2026-01-01", periods=len(ROWS), name="day"))
    model = emberfit.fit(rows, target="y", settings=RIDGE)
    assert (model.output["split"], model.model.version.name) == ("time", "y")
    later = pd.concat([rows[-2:]] * 2).assign(prediction=0)
    found = model.predict(later)
    assert found.index.equals(later.index)
    assert list(found) == [*ROWS, "input_prediction", *ADDED]
    assert emberfit.fit(ROWS[::-1], target="y", settings=RIDGE).output["split"] == "row"


def test_curves_are_a_table_of_points():
    found = emberfit.density(ROWS, column="a", grid=64, bandwidth=0.5, kernel="gaussian").curves
    distances = (found.x.to_numpy()[:, None] - ROWS.a.to_numpy()) / 0.5
    direct = np.exp(-(distances**2) / 2).mean(axis=1) / 0.5 / np.sqrt(2 * np.pi)
    assert_allclose(found.y, direct, atol=1e-6)
    line = emberfit.smooth(pl.from_pandas(ROWS).lazy(), x="a", y="y", degree=1, grid=[0, 1]).curves
    assert np.diff(line.y) == pytest.approx(3, abs=0.7)


def test_errors_are_exceptions_that_name_the_cause():
    with pytest.raises(DataError, match=r"^The table has no column 'yy'"):
        emberfit.fit(ROWS, target="yy")
    with pytest.raises(SpecError, match="Did you mean 'bandwidth'"):
        emberfit.density(ROWS, "a", bandwith=1)
    with pytest.raises(UserError, match="no model named 'absent'"):
        emberfit.load("absent")
    for wrong in ([1, 2], ROWS.a):
        with pytest.raises(UserError, match="Rows are a path"):
            emberfit.fit(wrong, target="y")


def test_a_result_shows_its_report_and_users_text_stays_text():
    name = '"><script>alert(1)</script>'
    model = emberfit.fit(ROWS.rename(columns={"y": name}), target=name, name="m", settings=RIDGE)
    for shown in (model._repr_html_(), emberfit.load("m")._repr_html_()):
        assert model.report.read_text() in unescape(shown)
        assert "<script" not in unescape(shown)
    assert "Test: RMSE" in repr(model)


def test_a_fit_needs_no_java_and_shows_progress_on_a_terminal(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import sys, emberfit, emberfit.stages.progress as progress\n"
        "progress.DELAY_SECONDS = 0\n"
        "emberfit.fit('rows.csv', target='y', settings={'train.only': 'ridge'})\n"
        "heavy = {'emberfit.execution.spark.session', 'great_expectations', 'airflow'}\n"
        "assert not heavy & set(sys.modules)\n"
    )
    ours, its = pty.openpty()
    variables, shown = os.environ | {"JAVA_HOME": "/none", "COLUMNS": "80"}, b""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, stderr=its
    ) as process:
        os.close(its)
        with suppress(OSError):  # which is how a terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert process.returncode == 0, shown.decode()
    assert "/11 tasks" in shown.decode()


@pytest.mark.server
def test_the_notebook_runs(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "docs" / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=120)
    shown = [own.get("data", {}) for cell in notebook.cells for own in cell.get("outputs", [])]
    assert sum("<iframe" in own.get("text/html", "") for own in shown) == 1
    assert sum("image/png" in own for own in shown) == 2
