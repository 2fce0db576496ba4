import os
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tests.regression import result_of
from tests.scoring.ways import RIDGE, pyfunc

import emberfit
from emberfit.errors import DataError
from emberfit.models.pipeline import OUTPUTS
from emberfit.registry.models import ModelRegistry
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Trigger
from emberfit.stages.runner import run_pipeline

ESTIMATES = list(OUTPUTS)
WITHOUT_A_JVM = """
import sys, mlflow, pandas
rows = pandas.read_parquet(sys.argv[1])
mlflow.pyfunc.load_model("models:/houses@champion").predict(rows).to_parquet(sys.argv[2])
"""


def write(rows, path):
    rows.to_csv(path, index=False)
    return path


def predictions_of(*runs):
    tables = [pd.read_parquet(str(run.folder / "score" / "predictions")) for run in runs]
    return pd.concat(tables).sort_values(["pump", "day"], ignore_index=True)


@pytest.mark.usefixtures("either_way")
def test_every_row_is_written_in_order_and_read_as_in_training(cli, workspace, houses, tmp_path):
    (tmp_path / "new.csv").write_text(
        "REF ID;Area.M2;rooms;town;lower\n"
        "007;101,250;3;Aix;=1+1\n"  # on its own, 101,250 could be a hundred thousand
        "008;big;2;Nice;a\n"
        "009;-999;2,5;Paris;b\n"
        "010;80,000;2;Nice;c;one;too many\n"
        "011;70,125;1;Lyon;d\n"
    )
    result = cli("score", "houses", tmp_path / "new.csv", "--out", tmp_path / "out" / "new.csv")

    assert (result["rows"], result["unscored"], result["model_version"]) == (5, 2, 1)
    scored = pd.read_csv(result["out"], dtype={"REF ID": str})
    assert scored["REF ID"].fillna("").tolist() == ["007", "008", "009", "", "011"]
    assert scored.prediction.notna().tolist() == scored.problem.isna().tolist()
    assert "area.m2" in scored.problem[1]
    assert scored.input_lower[0] == "'=1+1"
    assert scored.prediction[0] == pytest.approx(2 * 101.25 + 27, abs=15)
    assert scored.lower[0] < scored.prediction[0] < scored.upper[0]
    assert scored.prediction[2] == pytest.approx(2 * 90 + 22.5, abs=15)


def test_mlflow_gives_the_same_numbers_with_no_jvm(cli, workspace, houses, tmp_path):
    rows = houses.drop(columns="price").assign(rooms=houses.rooms + 3)
    rows.to_parquet(tmp_path / "rows.parquet")
    result = cli("score", "houses", tmp_path / "rows.parquet", "--out", tmp_path / "out.parquet")
    uri = ModelRegistry(workspace).client.tracking_uri
    no_java = {"PATH": "", "JAVA_HOME": "", "MLFLOW_TRACKING_URI": uri}
    command = [sys.executable, "-c", WITHOUT_A_JVM, "rows.parquet", "plain.parquet"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | no_java, check=True)

    plain = pd.read_parquet(tmp_path / "plain.parquet")
    assert_frame_equal(pd.read_parquet(result["out"])[ESTIMATES], plain[ESTIMATES], rtol=1e-12)
    assert [found["feature"] for found in result["drift"] if found["drifted"]] == ["rooms"]
    assert result["drift"][0]["change"].startswith("the median rose from")
    assert "1 of 3 features has drifted" in Path(result["report"]).read_text()


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda rows: rows.drop(columns="rooms"), "rooms"),
        (lambda rows: rows.assign(rooms="two"), "rooms"),
        (lambda rows: rows.assign(town=rows.rooms), "town"),
    ],
    ids=["missing", "now text", "now numbers"],
)
def test_a_missing_or_retyped_column_is_named(cli, workspace, houses, tmp_path, change, column):
    rows = change(houses)
    rows.to_parquet(tmp_path / "rows.parquet")
    out = tmp_path / "out.csv"
    assert column in cli("score", "houses", tmp_path / "rows.parquet", "--out", out, status=2)
    assert not out.exists()
    with pytest.raises(DataError, match=column):
        pyfunc(workspace, "houses").predict(rows)


def test_a_small_file_is_scored_with_no_java(workspace, houses, tmp_path):
    arguments = ["score", "houses", write(houses, tmp_path / "rows.csv"), "--out", "out.csv"]
    command = [sys.executable, "-m", "emberfit", *arguments, "--home", workspace.home]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"JAVA_HOME": "/none"}, check=True)
    assert pd.read_csv(tmp_path / "out.csv").prediction.corr(houses.price) > 0.9


def test_scoring_day_by_day_equals_scoring_the_whole_table(
    cli, workspace, pumps, tmp_path, either_way
):
    fleet = pumps[pumps.pump < "P13"].sample(frac=1, random_state=0)
    whole = cli("score", "pumps", write(fleet, tmp_path / "all.csv"), "--out", tmp_path / "o.pq")
    whole = pd.read_parquet(whole["out"])
    assert_frame_equal(whole[fleet.columns], fleet.reset_index(drop=True))
    assert_frame_equal(
        pyfunc(workspace, "pumps").predict(whole)[ESTIMATES], whole[ESTIMATES], rtol=1e-12
    )

    # The feed holds all rows so far, or only the latest. Every pump fails on the 15th.
    feed, runs = tmp_path / "feed.csv", []
    values = {"kind": "scoring", "name": either_way, "model": "pumps", "data": {"train": str(feed)}}
    for first, last in [(1, 3), (1, 15), (15, 15), (16, 30)]:
        write(fleet[fleet.day.between(date(2026, 1, first), date(2026, 1, last))], feed)
        runs.append(run_pipeline(workspace, parse_spec(values | {"validate": {"min_share": 0}})))

    units = fleet.pump.nunique()
    assert [result_of(run, "score")["rows"] / units for run in runs] == [3, 12, 0, 15]
    expected = whole.sort_values(["pump", "day"], ignore_index=True)
    assert {unit["status"] for unit in result_of(runs[-1], "score")["soonest"]} == {"failed"}
    assert_frame_equal(predictions_of(*runs)[expected.columns], expected, rtol=1e-12)


def test_rows_without_their_history_are_refused(cli, workspace, pumps, tmp_path):
    is_late = pumps.day > date(2026, 1, 20)
    late, out = write(pumps[is_late], tmp_path / "late.csv"), tmp_path / "out.parquet"
    assert "lacks history" in cli("score", "pumps", late, "--out", out, status=2)
    assert not out.exists()
    with pytest.raises(DataError, match="lacks history"):
        pyfunc(workspace, "pumps").predict(pumps[is_late])

    before = write(pumps[pumps.day > date(2026, 1, 14)], tmp_path / "before.csv")
    cli("score", "pumps", late, "--out", out, "--history", before)
    expected = pyfunc(workspace, "pumps").predict(pumps)[is_late].reset_index(drop=True)
    assert_frame_equal(pd.read_parquet(out)[ESTIMATES], expected[ESTIMATES], rtol=1e-12)


def test_a_window_scores_its_own_rows_and_reads_those_before_it(workspace, pumps, tmp_path):
    data = {
        "train": str(write(pumps, tmp_path / "all.csv")),
        "window": {"last": "2d", "column": "day"},
    }
    spec = parse_spec({"kind": "scoring", "name": "recent", "model": "pumps", "data": data})
    scored = predictions_of(
        run_pipeline(workspace, spec, Trigger(end=datetime(2026, 1, 18, tzinfo=UTC)))
    )

    whole = pumps.join(pyfunc(workspace, "pumps").predict(pumps))
    recent = whole[whole.day.between(date(2026, 1, 16), date(2026, 1, 17))]
    expected = recent.sort_values(["pump", "day"], ignore_index=True)
    assert_frame_equal(scored[expected.columns], expected, rtol=1e-12)


def test_a_usual_code_within_the_trained_range_is_a_value(workspace, tmp_path):
    gain = np.random.default_rng(0).uniform(0, 200_000, 300).round()
    rows = pd.DataFrame({"gain": gain, "y": gain / 1000 + np.arange(300) % 50})
    emberfit.fit(rows, target="y", name="gains", settings=RIDGE, home=workspace.home)
    new = pd.DataFrame({"gain": [*range(60), *[99999] * 5]})
    new.to_csv(path := tmp_path / "new.csv", index=False)

    emberfit.score("gains", path, out=tmp_path / "out.csv", home=workspace.home)

    assert pd.read_csv(tmp_path / "out.csv").prediction.iloc[-1] == pytest.approx(124, abs=5)


@pytest.mark.parametrize(("stores", "drifted"), [(range(6), False), ([5, "new"], True)])
def test_codes_drift_only_if_they_change(workspace, tmp_path, stores, drifted):
    rows = pd.DataFrame(
        {"store_id": np.arange(300) % 6, "y": np.arange(300) % 6 + np.sin(range(300))}
    )
    name = f"stores_{drifted}".lower()
    emberfit.fit(rows, target="y", name=name, settings=RIDGE, home=workspace.home)
    pd.DataFrame({"store_id": [*stores] * 20, "n": 1}).to_csv(tmp_path / "new.csv", index=False)

    run = emberfit.score(name, tmp_path / "new.csv", home=workspace.home).run

    assert [own["drifted"] for own in result_of(run, "drift")["drift"]] == [drifted]
