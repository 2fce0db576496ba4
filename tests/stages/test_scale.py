"""Results depend neither on a column's scale nor on a few absurd values in it."""

import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tests.regression import linear_rows, metrics_of, result_of, run_rows, saved
from tests.scoring.ways import pyfunc, run_tasks, scored_by_dag, train

from emberfit.errors import DataError
from emberfit.features.encode import Encoder
from emberfit.ingest.profile import Statistics
from emberfit.stages.features import dataset

HUGE = [1.797e308, -1.797e308, 1e300]
FACTORS = {"a": 1e-300, "b": 1e300, "c": 1e-30, "d": 1e30}
RANDOM = np.random.default_rng(0)


def plain_rows():
    rows = linear_rows(300).assign(d=np.random.default_rng(1).normal(size=300))
    return rows.assign(y=rows.y + rows.c + 2 * rows.d.abs())


def scaled_rows(target):
    return plain_rows() * pd.Series(FACTORS | {"y": target})


def written(rows, path):
    rows.to_csv(path, index=False)
    return path


def statistics(values):
    found = Statistics()
    for block in np.array_split(values, 3):
        found.add(Statistics.of(pa.array(block)))
    return found


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.lognormal(10, 4, 2000),
        RANDOM.pareto(0.7, 2000),
        RANDOM.lognormal(9, 2, 2000) * (RANDOM.random(2000) < 0.01),
        np.append(RANDOM.poisson(1, 2000), [40_000, 250_000]),
        np.append(RANDOM.normal(size=2000), 1e-200),
        np.append(np.zeros(2000), 1e9),
    ],
    ids=["prices", "wealth", "claims", "counts", "a tiny value", "one event"],
)
def test_heavy_tails_are_no_outliers(values):
    assert np.abs(values).max() < 2.0 ** statistics(values).magnitude()


@pytest.mark.parametrize("value", [1e-300, 1.797e308])
def test_a_mean_neither_overflows_nor_underflows(value):
    mean = statistics(np.full(30, value)).profile("x", "number").mean
    assert mean / value == pytest.approx(1)


@pytest.mark.parametrize("target", [1e-300, 1e-30, 1e30, 1e300])
def test_a_ranking_does_not_depend_on_scale(cli, tmp_path, target):
    plain, scaled = (
        pd.DataFrame(cli("rank", written(rows, tmp_path / "rows.csv"), "--target", "y")["ranking"])
        for rows in (plain_rows(), scaled_rows(target))
    )
    pd.testing.assert_frame_equal(scaled, plain)


def test_a_fit_and_its_plots_do_not_depend_on_scale(workspace):
    """Split by time, since a random split hashes the values."""
    families = {"linear": {}, "lightgbm": {"num_leaves": 4, "rounds": 20}}
    sections = {"train": {"families": families}, "split": {"folds": 0}, "data": {"time": "t"}}

    def results(rows, unit, until):
        run = run_rows(workspace, rows.assign(t=range(300)), until, **sections)
        errors = {name: own / unit for name, own in result_of(run, "select")["family_rmse"].items()}
        test = metrics_of(run)["test"]
        assert 3 < test["width"] / unit < 15  # calibration halves the rows in their hashes' order
        return run, errors | {"r2": test["r2"]}

    run, expected = results(plain_rows(), 1, "evaluate")
    assert dataset(run).features.encoder.scales == {}
    for target in (1e-300, 1e300):
        run, found = results(scaled_rows(target), target, "report")
        assert found == pytest.approx(expected, rel=0.01)
        assert re.search(r"Actual y \(×1e-?(299|30\d)\)", run.report.read_text())


def test_a_model_of_a_column_near_the_largest_double_can_be_loaded(workspace, tmp_path):
    rows = plain_rows().assign(a=lambda rows: rows.a * 1e305)
    path = written(rows, tmp_path / "rows.csv")
    train(workspace, "huge", {"train": path, "target": "y"})
    assert scored_by_dag(workspace, "huge", path).prediction.corr(rows.y) > 0.9


def test_a_rounded_sum_is_a_leak_at_any_scale(workspace):
    rows = linear_rows(300).assign(b=lambda rows: 4 * rows.b)
    rows["y"] = (rows.a + rows.b).round(2)
    with pytest.raises(DataError, match="is a sum of the columns 'a', 'b'"):
        run_rows(workspace, rows * 1e-300, "rank")


@pytest.mark.parametrize("values", [["1e300"], list(map(str, HUGE)), ["9223372036854775807"]])
def test_an_outlier_in_the_target_stops_with_advice_that_works(cli, tmp_path, values):
    rows = plain_rows().assign(y=lambda rows: rows.y.round().astype(int).astype(str))
    rows.loc[: len(values) - 1, "y"] = values
    command = ("rank", written(rows, tmp_path / "rows.csv"), "--target", "y")
    message = cli(*command, status=2)
    assert f"rows.csv: the target 'y' has {len(values)} value(s), such as {values[0][0]}" in message
    advice = [shlex.split(each) for each in re.findall(r"--set .+?(?=[;.]\s)", message)]
    used = [cli(*command, *each)["ranking"][0]["rows"] for each in advice]
    assert used == [300 - len(values), 300]


def test_an_outlier_in_the_test_file_s_target_stops_too(workspace):
    test = saved(workspace, plain_rows()[:1].assign(y=1e300))
    with pytest.raises(DataError, match=f"{test}: the target 'y'"):
        run_rows(workspace, plain_rows(), "ingest", data={"test": test})


def test_a_ranking_leaves_out_an_outlier_unless_it_is_real(cli, tmp_path):
    rows = plain_rows()
    rows.loc[7, "a"] = 1e300
    command = ("rank", written(rows, tmp_path / "rows.csv"), "--target", "y")
    found = cli(*command)
    assert (found["ranking"][0]["feature"], found["ranking"][0]["rows"]) == ("a", 299)
    assert "column 'a' has 1 value(s), such as 1e+300" in found["notes"][0]
    real = cli(*command, "--set", "data.not_missing.a=1e300")
    assert ({entry["rows"] for entry in real["ranking"]}, real["notes"]) == ({300}, [])


def test_outliers_count_as_missing_in_training_and_in_scoring(workspace, tmp_path):
    rows = scaled_rows(1e-300).assign(a=plain_rows().a, unit=np.arange(300) // 30)
    rows["t"] = np.arange(300) % 30
    rows.loc[[5, 50, 100], "a"] = HUGE
    data = {"train": written(rows, tmp_path / "rows.csv"), "target": "y", "unit": "unit"}
    run = train(workspace, "wild", data | {"time": "t"}, features={"rolling": 3})
    assert metrics_of(run)["test"]["r2"] > 0.7
    assert "column 'a' has 3 value(s)" in result_of(run, "features")["headline"][-1]
    assert "has 3 value(s)" in run.report.read_text()

    new = rows[:30].drop(columns="y")
    new.loc[[10, 11, 12], "a"], new.loc[20, "a"], new.loc[25, "c"] = HUGE, 50, HUGE[0]
    data = {"train": str(written(new, tmp_path / "new.csv"))}
    run = run_tasks(workspace, {"kind": "scoring", "name": "job", "model": "wild", "data": data})
    scored = pd.read_parquet(str(run.folder / "score" / "predictions"))
    assert list(scored.warning.dropna().index) == [5, 10, 11, 12, 20, 25]
    assert re.search(r"range, -\d\.\d+ to \d\.\d+$", scored.warning[20])

    model = pyfunc(workspace, "wild")
    blanked = new.assign(a=new.a.mask(new.a.abs() > 1e9), c=new.c.mask(new.c > 1))
    for same in (new, blanked):
        np.testing.assert_allclose(
            model.predict(same).prediction, scored.prediction, 1e-9, 0, False
        )


def test_an_encoder_that_was_stored_with_no_limits_has_a_wide_one():
    encoder = Encoder(numeric=["x"], categories={}, dates={}, time=None, aged=False)
    values = encoder.apply(pa.table({"x": [1e100, *HUGE]})).values[:, 0]
    np.testing.assert_array_equal(values, [1e100, *[np.nan] * 3])
