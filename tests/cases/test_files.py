"""Made-up files of the kinds that users bring, each with its right result."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from tests.ingest.ingesting import ingest
from tests.scoring.ways import pyfunc

from emberfit.errors import DataError
from emberfit.spec.load import parse_spec
from emberfit.stages.runner import run_pipeline
from emberfit.workspace import Workspace

FILES = Path(__file__).parent / "files"
RIDGE = "--set=train.only=ridge"


def read(folder, name, target, **data):
    return ingest(folder, train=str(FILES / name), target=target, **data)


@pytest.mark.parametrize(
    ("name", "column", "mean", "times"),
    [
        ("stray_quote.tsv", "x", 20.317833, 0),
        ("stray_one.tsv", "x", 20.317833, 0),
        ("ampm_two_columns.csv", "Water Level", 20.317833, 1),
        ("ampm_trips.csv", "fare", 20.317833, 2),
        ("compact_iso.csv", "x", 20.317833, 1),
        ("month_year.csv", "x", 20.317833, 1),
        ("pandas_default.csv", "0", 20.309333, 0),
        ("blank_total.csv", "y", 50.594333, 0),
        ("savetxt_header.txt", "y", 50.594333, 0),
        ("r_rownames.txt", "x", 20.309333, 0),
    ],
)
def test_every_row_is_read(tmp_path, name, column, mean, times):
    done = read(tmp_path, name, column)
    values = pd.Series(done.column(column))
    assert (values.count(), values.mean()) == (60, pytest.approx(mean, abs=1e-6))
    assert sum(kind in ("date", "timestamp") for kind in done.types.values()) == times


def test_a_buoys_missing_code(tmp_path):
    with pytest.raises(DataError, match=r"--set data\.missing\.WVHT=99"):
        read(tmp_path, "ndbc.txt", "ATMP")
    rows = read(tmp_path, "ndbc.txt", "ATMP", missing={"WVHT": 99}).table().to_pandas()
    assert (len(rows), rows.ATMP.mean()) == (60, pytest.approx(20.313333))
    assert rows.WVHT.isna().any()


def test_a_month_that_adds_a_column(tmp_path):
    first, second = map(pd.read_csv, sorted((FILES / "drive_stats").iterdir()))
    (added,) = set(second) - set(first)
    values = pd.Series(read(tmp_path, "drive_stats", "failure").column(added))
    assert len(values) == 1988
    assert values.isna().tolist() == [True] * len(first) + second[added].isna().tolist()


def test_eurostats_flags(tmp_path):
    years = (FILES / "eurostat.tsv").read_text().splitlines()[0].split("\t")[1:]
    types = read(tmp_path, "eurostat.tsv", years[0].strip()).types
    assert [types[year.strip()] for year in years] == ["number"] * len(years)


def test_a_detection_limit(cli):
    message = cli("fit", FILES / "detlimit.csv", "--target", "y", status=2)
    assert "'<2'" in message
    advice = shlex.split(re.search(r"--set data\.types\S+\w", message)[0])
    fitted = cli("fit", FILES / "detlimit.csv", "--target", "y", RIDGE, *advice)
    assert {entry["feature"] for entry in fitted["ranking"]} == {"lead", "z"}


def test_an_unnamed_index_is_no_feature(cli):
    found = cli("fit", FILES / "index_bands.csv", "--target", "y", "--set=train.only=lightgbm")
    assert found["left_out"] == {"c0": "a row number"}
    assert found["metrics"]["test"]["r2"] < 0.5


def test_features_are_not_dropped_for_their_names(cli):
    found = cli("fit", FILES / "roles.csv", "--target", "y", RIDGE)
    assert not {"key", "store_id", "reynolds_number", "training"} & set(found["left_out"])
    assert found["metrics"]["test"]["rmse"] < 1.3


def test_a_total_of_its_parts_stops_the_run(cli):
    fit = ("fit", FILES / "sumleak.csv", "--target", "cnt", RIDGE)
    assert "is a sum of the columns 'casual', 'registered'" in cli(*fit, status=2)
    assert cli(*fit, "--drop", "casual", "--drop", "registered")["ranking"][0]["feature"] == "temp"


class TestScoringAnotherSpelling:
    @pytest.fixture(scope="class")
    @classmethod
    def workspace(cls, tmp_path_factory):
        workspace = Workspace.locate(tmp_path_factory.mktemp("skew"))
        data = {"train": str(FILES / "skew_train.csv"), "target": "price"}
        train = {"families": ["ridge", "additive"]}
        run_pipeline(workspace, parse_spec({"name": "skew", "data": data, "train": train}))
        return workspace

    @pytest.mark.parametrize(
        "name", ["same", "zip_no_zeros", "lowercase", "fraction", "semicolons"]
    )
    def test_the_error_is_that_of_training(self, cli, tmp_path, name):
        done = cli("score", "skew", FILES / f"score_{name}.csv", "--out", tmp_path / "out.parquet")
        scored = pd.read_parquet(done["out"])
        assert root_mean_squared_error(scored.price, scored.prediction) < 1.2

    @pytest.mark.parametrize("name", ["same", "zip_no_zeros", "lowercase", "fraction"])
    def test_through_mlflow(self, workspace, name):
        rows = pd.read_csv(FILES / f"score_{name}.csv")
        predicted = pyfunc(workspace, "skew").predict(rows).prediction
        assert root_mean_squared_error(rows.price, predicted) < 1.2
