import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from tests.regression import (
    FLEET,
    fleet_rows,
    linear_rows,
    metrics_of,
    pipeline_of,
    predictions_of,
    result_of,
    run_rows,
    saved,
    split_rows,
)

from emberfit.errors import DataError


def test_every_figure_matches_scikit_learn_on_awkward_columns(workspace):
    odd = {"a": "Größe (m.s.l.)", "b": "b `x`", "c": "prediction"}
    rows = linear_rows().assign(a=lambda rows: rows.a + 1e9, site=list("pqr") * 200)
    rows["usage"] = ["train", "test"] * 300
    run = run_rows(
        workspace,
        rows.rename(columns=odd),
        features={"drop": "site"},
        evaluate={"by": "site"},
        train={"families": ["linear"]},
    )
    assert result_of(run, "features")["left_out"]["usage"] == "a split marker"

    found, columns = split_rows(run), list(odd.values())
    x = found[columns] - [1e9, 0, 0]
    fold_errors = []
    for block in range(6):
        train = (found.block != block) & (found.subset == "train")
        peer, held = LinearRegression().fit(x[train], found.y[train]), found.block == block
        fold_errors.append(root_mean_squared_error(found.y[held], peer.predict(x[held])))
    assert result_of(run, "select")["leaderboard"][0]["fold_rmse"] == pytest.approx(fold_errors)
    assert metrics_of(run)["validation"]["rmse"] == pytest.approx(fold_errors[-1])

    seen = found.subset != "test"
    test = found[~seen].assign(
        guess=LinearRegression().fit(x[seen], found.y[seen]).predict(x[~seen])
    )
    metrics = metrics_of(run)
    assert metrics["test"]["r2"] == pytest.approx(r2_score(test.y, test.guess))
    assert metrics["test"]["mae"] == pytest.approx(mean_absolute_error(test.y, test.guess))
    assert metrics["baseline"]["mse"] == pytest.approx(
        ((test.y - found.y[seen].mean()) ** 2).mean()
    )
    by_site = ((test.y - test.guess) ** 2).groupby(test.site).mean() ** 0.5
    assert metrics["median_group"]["rmse"] == pytest.approx(by_site.median())

    written = predictions_of(run)
    again = pipeline_of(run).predict(pa.Table.from_pandas(written))["prediction"].to_numpy()
    in_test = written.split == "test"
    np.testing.assert_allclose(written["__prediction"][in_test], again[in_test])


def test_a_diverged_trial_is_listed_and_never_wins(workspace):
    grid = {"gradient_descent": {"step": [1e6, 0.5], "iterations": 100}}
    run = run_rows(workspace, linear_rows(), "select", train={"families": grid})
    best, diverged = result_of(run, "select")["leaderboard"]
    assert (best["params"]["step"], diverged["failure"], diverged["rmse"]) == (
        0.5,
        "diverged",
        None,
    )


def test_no_trial_left_is_an_error(workspace):
    with pytest.raises(DataError, match=r"Every trial failed \(gradient_descent: diverged\)"):
        run_rows(workspace, linear_rows(), train={"families": {"gradient_descent": {"step": 1e6}}})


def test_last_cycle_metrics_match_a_direct_sum(workspace):
    lives = fleet_rows(12, seed=1)
    left = lives.groupby("unit").cycle.transform("max") - lives.cycle
    truth = 3 + 4 * np.arange(12)
    test = lives[left >= truth[lives.unit]]
    files = {"test": saved(workspace, test), "truth": saved(workspace, pd.DataFrame({"t": truth}))}
    run = run_rows(workspace, fleet_rows(), data=FLEET | files, features={"rolling": 5})

    last = predictions_of(run).query("split == 'test'").sort_values("cycle").groupby("unit").last()
    error = last.prediction - np.minimum(truth, 40)
    found = metrics_of(run)["last_cycle"]
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert found["rmse_uncapped"] == pytest.approx(root_mean_squared_error(truth, last.prediction))
    penalties = [np.exp(-d / 13) - 1 if d < 0 else np.exp(d / 10) - 1 for d in error]
    assert found["nasa_score"] == pytest.approx(sum(penalties))
    assert found["width"] == pytest.approx((last.upper - last.lower).mean())
    assert found["rmse_interval"][0] < found["rmse"] < found["rmse_interval"][1]


def test_a_fleet_keeps_its_seasons_and_predicts_between_its_usual_hours(workspace):
    times = pd.Series(np.tile(pd.date_range("2024-01-01", periods=120, freq="4h"), 10))
    rows = linear_rows(1200).assign(store=np.repeat(range(10), 120), at=times)
    rows["y"] += 20 * np.sin(2 * np.pi * times.dt.hour / 24)
    data = {"unit": "store", "time": "at"}
    run = run_rows(workspace, rows, data=data, features={"fleet": {"windows": 3}})
    assert metrics_of(run)["test"]["r2"] > 0.95
    later = pa.Table.from_pandas(rows.assign(at=times + pd.Timedelta(minutes=1)))
    assert np.abs(pipeline_of(run).predict(later)["prediction"] - rows.y).max() < 10


def test_far_outliers_do_not_blind_the_trees(workspace):
    rows = linear_rows().assign(y=lambda rows: 10 * np.sin(2 * rows.a) + rows.b)
    rows.loc[:4, "a"] = 1e12
    run = run_rows(
        workspace, rows, split={"folds": 0}, train={"families": {"lightgbm": {"num_leaves": 8}}}
    )
    assert metrics_of(run)["test"]["r2"] > 0.8


def test_few_units_are_all_held_out_in_turn(workspace):
    rows = linear_rows().assign(unit=np.arange(600) % 20)
    run = run_rows(workspace, rows, data={"unit": "unit"}, train={"families": ["linear"]})

    found, written, columns = metrics_of(run)["all_units"], predictions_of(run), ["a", "b", "c"]
    assert found["rmse"] == pytest.approx(root_mean_squared_error(written.y, written.prediction))
    assert found["units"] == 20
    assert found["coverage_interval"][0] < found["coverage"] < found["coverage_interval"][1]
    split = split_rows(run)
    others = split[(split.subset == "train") & (split.block != 0)]
    held = written[written.unit.isin(split.unit[split.block == 0])]
    peer = LinearRegression().fit(others[columns], others.y)
    np.testing.assert_allclose(held.prediction, peer.predict(held[columns]))
