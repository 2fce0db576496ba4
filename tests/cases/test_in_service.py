"""A model's error on rows that it never saw, beside what its run reported."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from tests.cases import plant, scenarios
from tests.regression import also_with_the_default_families


@pytest.fixture
def fit(cli, tmp_path):
    def train(rows, target, *options):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return cli("fit", tmp_path / "rows.csv", "--target", target, *options)

    return train


@pytest.fixture
def score(cli, tmp_path):
    def predict(rows, *options):
        rows.to_csv(tmp_path / "new.csv", index=False)
        done = cli("score", "rows", tmp_path / "new.csv", "--out", tmp_path / "out.csv", *options)
        return pd.read_csv(done["out"])

    return predict


@also_with_the_default_families("ridge", "additive")
def test_long_codes_keep_their_category(fit, score, families):
    rows = scenarios.barcodes(0)
    fit(rows, "y", "--set", "features.categorical=product", *families)
    assert root_mean_squared_error(rows.y, score(rows).prediction) < 10.5


@also_with_the_default_families("ridge")
def test_a_panels_reported_error_holds_in_later_weeks(fit, score, families):
    found = []
    for seed in range(4):
        rows = scenarios.panel(seed)
        run = fit(rows[rows.index < 96], "sales", "--unit", "store", "--time", "week", *families)
        assert (run["split"], run["trained_through"]) == ("time", "2027-11-01")
        later = score(rows, "--version", seed + 1)[rows.index >= 96]
        error = root_mean_squared_error(later.sales, later.prediction)
        covered = later.sales.between(later.lower, later.upper).mean()
        found.append([run["metrics"]["test"]["rmse"], error, covered])
    reported, error, covered = np.mean(found, axis=0)
    assert error <= 1.3 * reported
    assert covered >= 0.8


def test_patients_who_come_and_go_are_held_out_whole(fit):
    run = fit(
        scenarios.patients(0), "y", "--unit", "patient", "--time", "day", "--set=train.only=ridge"
    )
    assert run["split"] == "unit"


@also_with_the_default_families("additive")
def test_products_and_stores_are_learned_better_than_by_lightgbm(fit, score, families):
    rows = scenarios.demand(0)
    before, steady = rows.loc[:47], rows.loc[48:51]
    fit(before, "units", *families)
    scored = score(steady)
    assert scored.lower.min() >= 0

    inputs = rows.assign(week=rows.index).drop(columns="units")
    inputs = inputs.astype({"store_id": "category", "product_id": "category"})
    peer = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(inputs.loc[:47], before.units)
    theirs = root_mean_squared_error(steady.units, peer.predict(inputs.loc[48:51]))
    assert root_mean_squared_error(scored.units, scored.prediction) <= 0.85 * theirs


@also_with_the_default_families("additive")
def test_weekly_retraining_follows_a_shift_in_level(fit, score, families):
    rows = scenarios.demand(0)
    weeks = (51, 53, 55) if families else range(48, 56)
    runs = [fit(rows[rows.index <= week], "units", *families) for week in weeks]
    assert all(run["registry"]["promoted"] for run in runs)
    scored = score(rows[rows.index == 56])
    assert scored.prediction.sum() == pytest.approx(scored.units.sum(), rel=0.15)


@pytest.mark.slow
def test_a_plant_s_failures_are_foreseen_and_its_pumps_listed(workspace, tmp_path):
    figures, listed = plant.in_service(workspace, tmp_path, 0)
    assert figures["average_precision"] >= 0.92
    assert abs(figures["bias"]) <= 2
    assert sorted(listed.pump) == [f"P{number:03}" for number in range(1, 200)]
    assert listed.risk_7.is_monotonic_decreasing
