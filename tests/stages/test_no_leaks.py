import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tests.regression import (
    FLEET,
    fleet_rows,
    linear_rows,
    metrics_of,
    pipeline_of,
    result_of,
    run_rows,
    split_rows,
)

from emberfit.errors import DataError

FLEET_SECTIONS = {
    "data": FLEET,
    "features": {"fleet": {"settings": "load", "windows": [5, 15], "baseline": 8}},
    "split": {"folds": 3},
    "train": {"families": {"ridge": {}, "degradation": {"samples": 128}}},
}


def test_changing_test_labels_changes_no_fitted_value(workspace):
    rows = linear_rows().assign(kind=lambda rows: np.where(rows.c > 0, "up", "down"))
    sections = {
        "rank": {"top": 3},
        "split": {"folds": 2},
        "train": {"families": {"lasso": {}, "lightgbm": {"num_leaves": 4, "rounds": 30}}},
    }
    first = run_rows(workspace, rows, **sections)
    in_test = rows.a.isin(split_rows(first).query("subset == 'test'").a)
    second = run_rows(workspace, rows.assign(y=rows.y.mask(in_test, 50 * rows.c)), **sections)
    assert pipeline_of(second).model_dump_json() == pipeline_of(first).model_dump_json()
    assert result_of(second, "select") == result_of(first, "select")
    assert metrics_of(second)["test"]["rmse"] > 10 * metrics_of(first)["test"]["rmse"]


def test_selecting_from_noise_gains_nothing(workspace):
    values = np.random.default_rng(0).normal(size=(200, 501))
    rows = pd.DataFrame(values, columns=[*(f"x{at}" for at in range(500)), "y"])
    run = run_rows(
        workspace, rows, "select", rank={"top": 20}, train={"families": ["mean", "linear"]}
    )
    errors = {trial["family"]: trial["rmse"] for trial in result_of(run, "select")["leaderboard"]}
    assert errors["linear"] > errors["mean"]


def test_dropping_later_rows_changes_no_earlier_feature_or_prediction(workspace):
    rows = fleet_rows()
    run = run_rows(workspace, rows, **FLEET_SECTIONS)
    assert "Operating regimes: 2" in result_of(run, "features")["notes"][0]
    assert metrics_of(run)["last_cycle"]["rmse"] < 4.5
    assert result_of(run, "select")["weights"]["degradation"] > 0.5

    pipeline, early = pipeline_of(run), (rows.cycle <= 20).to_numpy()
    table = pa.Table.from_pandas(rows.assign(__series=rows.unit))
    whole, cut = (pipeline.features.apply(part).values for part in (table, table.filter(early)))
    np.testing.assert_array_equal(whole[early], cut)

    shuffled = rows[early].sample(frac=1, random_state=0)
    again = pipeline.predict(pa.Table.from_pandas(shuffled)).to_pandas()
    expected = pipeline.predict(pa.Table.from_pandas(rows)).to_pandas().loc[shuffled.index]
    np.testing.assert_allclose(again, expected, atol=1e-9)


def test_a_fleet_that_does_not_wear_drops_the_wear_model(workspace):
    run = run_rows(workspace, fleet_rows(wears=False), "select", **FLEET_SECTIONS)
    assert list(result_of(run, "select")["weights"]) == ["ridge"]


def test_a_copy_of_the_target_stops_the_run_until_it_is_kept(workspace):
    rows = linear_rows().assign(total=lambda rows: np.exp(rows.y / 3))
    with pytest.raises(DataError, match=r"'total' all but equals the target 'y'.*features\.keep"):
        run_rows(workspace, rows, "rank")
    kept = run_rows(workspace, rows, "rank", features={"keep": "total"})
    assert "total" in result_of(kept, "rank")["selected"]


@pytest.mark.parametrize(
    ("copy", "features"), [(lambda y: y, {"pca": 4}), (lambda y: "grade " + y.astype(str), {})]
)
def test_neither_components_nor_categories_hide_a_leak(workspace, copy, features):
    rows = linear_rows().assign(y=lambda rows: rows.y.clip(-4, 4).round().astype(int))
    with pytest.raises(DataError, match="'copy' all but equals"):
        run_rows(workspace, rows.assign(copy=copy(rows.y)), "rank", features=features)
