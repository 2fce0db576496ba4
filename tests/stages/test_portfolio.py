"""What holds for every default family, and for their search together."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tests.regression import (
    NO_FOLDS,
    QUICK_PORTFOLIO,
    claim_rows,
    class_rows,
    fit_rows,
    fleet_rows,
    linear_rows,
    metrics_of,
    predicted,
    result_of,
    run_rows,
)
from tests.scoring.ways import pyfunc, scored_by_dag, train

from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.spec.families import PORTFOLIO

ROWS = linear_rows(120).assign(kind=list("pqr") * 40)
DAYS = pd.date_range("2024-01-01", periods=120)
LEARNERS = [family for family in PORTFOLIO if family != "mean"]


def with_a_correlated_column(rows):
    return rows.assign(near=(rows.a + 0.5 * np.sin(np.arange(len(rows)))).round(4))


@pytest.mark.parametrize("family", LEARNERS)
def test_a_family_predicts_alike_in_every_way(workspace, tmp_path, family):
    rows, path = claim_rows(300).round(4).assign(kind=list("pqr") * 100), tmp_path / "rows.csv"
    rows = with_a_correlated_column(rows).assign(y=rows.y * (1 + 2 * (rows.kind == "p")))
    rows.to_csv(path, index=False)
    data = {"train": path, "target": "y", "exposure": "years"}
    run = train(workspace, "m", data, train={"families": {family: QUICK_PORTFOLIO[family]}})
    model = Pipeline.load(run.folder / "refit" / "model")
    assert Pipeline.model_validate_json(text := model.model_dump_json()).model_dump_json() == text

    rows.loc[0, "kind"], rows.loc[1, "a"], rows.loc[2, "a"] = "unseen", None, -50
    rows.to_csv(path, index=False)
    table = pa.Table.from_pandas(rows)
    expected = model.estimates(table)
    prediction, lower, upper = expected
    assert ((lower >= 0) & (lower <= prediction) & (prediction <= upper)).all()
    batches = [model.estimates(part) for part in (table[:1], table[1:1], table[1:7], table[7:])]
    np.testing.assert_allclose(np.hstack(batches), expected, rtol=1e-7)
    served = pyfunc(workspace, "m", version=1).predict(rows)
    for found in scored_by_dag(workspace, "m", path, version=1), served:
        np.testing.assert_allclose(found[list(OUTPUTS)].T, expected, rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson", "gamma", "tweedie", "binary"])
def test_every_family_beats_the_mean_under_every_loss(workspace, loss):
    amounts = linear_rows(300).assign(y=lambda rows: np.exp(rows.y / 6))
    rows = with_a_correlated_column(class_rows(300) if loss == "binary" else amounts)
    run = fit_rows(workspace, rows, QUICK_PORTFOLIO, "select", loss, split={"folds": 2})
    leaderboard = result_of(run, "select")["leaderboard"]
    best = {trial["family"]: trial["score"] for trial in reversed(leaderboard)}
    assert max(best[family] for family in LEARNERS) < 0.95 * best["mean"]


def events(*rows):
    return np.bincount(rows, minlength=len(ROWS))


ODD_TABLES = {
    "12 rows": (ROWS[:12], {}),
    "12 rows of rare categories": (ROWS[["y"]][:12].assign(kind=list("pqrs") * 3), {}),
    "one number": (ROWS[["a", "y"]], {}),
    "copies": (pd.concat([ROWS[:15]] * 8), {}),
    "missing values": (ROWS.mask(np.random.default_rng(0).random(ROWS.shape) < 0.3), {}),
    "huge amounts": (ROWS.assign(a=ROWS.a * 1e-200, y=np.exp(ROWS.y / 3) * 1e200), {}),
    "a class that only comes late": (ROWS.assign(day=DAYS, y=events(90, 100)), {}),
    "counts that only come late": (ROWS.assign(day=DAYS, y=events(90, 90, 100, 115)), {}),
    "a fleet's classes": (
        fleet_rows(4).assign(y=lambda rows: np.where(rows.hum % 1 > 0.5, "worn", "sound")),
        {"data": {"unit": "unit", "time": "cycle"}, "features": {"fleet": {"windows": 3}}},
    ),
    "components": (ROWS, {"features": {"pca": 2}}),
    "products": (ROWS, {"features": {"products": True}}),
    "the top feature": (ROWS.assign(y=ROWS.y + 20 * (ROWS.kind == "p")), {"rank": {"top": 1}}),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ODD_TABLES)
def test_no_family_fails_on_an_odd_table(workspace, name):
    rows, sections = ODD_TABLES[name]
    run = fit_rows(workspace, rows, QUICK_PORTFOLIO, split={"folds": 2}, **sections)
    assert not [why for why in failures(run).values() if why and "correlated" not in why]
    assert np.isfinite(metrics_of(run)["test"]["rmse"])
    assert np.isfinite(predicted(run, rows)).all(axis=None)


def test_contrasts_find_the_difference_of_two_correlated_columns(workspace):
    rows = linear_rows(1500)
    rows = rows.assign(b=rows.a + 0.1 * rows.b, y=(rows.b > 0.5) + 0.1 * rows.c)
    run = fit_rows(workspace, rows, ["lightgbm", "boosted_contrasts"], "select", split=NO_FOLDS)
    errors = result_of(run, "select")["family_rmse"]
    assert errors["boosted_contrasts"] < 0.6 * errors["lightgbm"]


def test_importance_is_by_column_with_its_direction(workspace):
    rows = linear_rows(1500).assign(kind=list("pqr") * 500, idle=np.sin(np.arange(1500)))
    rows["y"] += 1.5 * np.abs(rows.c) + 2 * (rows.kind == "p")
    found = result_of(fit_rows(workspace, rows, ["additive"], "select"), "select")["importance"]
    directions = {own["column"]: own["direction"] for own in found if own["share"] > 0.02}
    assert directions == {"a": "rises", "b": "falls", "c": "mixed", "kind": None}
    assert sum(own["share"] for own in found) == pytest.approx(1)
    assert found[0]["share"] / found[1]["share"] == pytest.approx(3 / 2, rel=0.15)


def failures(run):
    return {own["family"]: own["failure"] for own in result_of(run, "select")["leaderboard"]}


def test_minutes_stop_a_search_that_would_not_end(workspace):
    endless = {"lightgbm": {"rounds": 10**7, "learning_rate": 1e-6}}
    train = {"families": endless, "minutes": 0.005}
    run = run_rows(workspace, ROWS, "select", train=train, split=NO_FOLDS)
    assert 1 <= result_of(run, "select")["model"]["params"]["rounds"] < 10**5


def test_with_no_time_the_families_that_need_none_remain(workspace):
    run = run_rows(workspace, ROWS, "select", train={"minutes": 1e-12})
    assert {family for family, why in failures(run).items() if not why} == {"mean", "ridge"}
    assert "train.minutes" in failures(run)["kernel_ridge"]


def test_a_family_is_left_out_past_its_max_values(workspace):
    families = {"kernel_ridge": {"max_values": 100}, "additive": {"max_values": 10_000}}
    found = failures(fit_rows(workspace, ROWS, families, "select"))
    assert found["additive"] is None
    assert "its max_values is 100" in found["kernel_ridge"]
