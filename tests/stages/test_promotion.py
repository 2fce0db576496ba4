"""Which retrained models replace the champion."""

import shutil

import numpy as np
import pandas as pd
import pytest
from tests.regression import claim_rows, class_rows, linear_rows, result_of
from tests.scoring.ways import train


@pytest.fixture
def retrain(workspace, tmp_path):
    def run(rows, penalty=0.01, loss="auto", data=(), **sections):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        families = {"families": {"ridge": {"regParam": penalty}}, "loss": loss}
        data = {"train": tmp_path / "rows.csv", "target": "y", **dict(data)}
        return train(workspace, "line", data, train=families, **sections)

    return run


def objections(run):
    rules = result_of(run, "register")["rules"]
    return " ".join(rule["detail"] for rule in rules if not rule["passed"])


def test_on_unchanged_data_only_better_settings_win(retrain):
    rows = linear_rows()
    retrain(rows, penalty=5)
    assert "no newer data" in objections(retrain(rows, penalty=5))
    assert "does not beat" in objections(retrain(rows, penalty=50))
    assert objections(retrain(rows, penalty=0.01)) == ""


@pytest.mark.parametrize(
    ("spoil", "sections", "reason"),
    [
        (lambda rows: rows, {"features": {"drop": "a"}}, "clearly worse"),
        (lambda rows: rows.drop(columns="a"), {}, "needs the column 'a'"),
        (lambda rows: rows.assign(a=0.5), {}, "relies on the column 'a'"),
    ],
    ids=["dropped", "missing", "constant"],
)
def test_newer_data_does_not_make_up_for_the_main_feature(retrain, spoil, sections, reason):
    rows = linear_rows(1500)
    retrain(rows[:1000])
    candidate = retrain(spoil(rows), **sections)
    assert result_of(candidate, "register")["rules"][0]["passed"], "it beats the mean"
    assert reason in objections(candidate)


def test_new_rows_count_although_their_inputs_repeat_by_chance(retrain):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({name: random.integers(3, size=4000) for name in "ab"})
    rows["y"] = rows.a + random.normal(size=4000)
    retrain(rows[:2000])
    assert objections(retrain(rows[2000:])) == ""


def test_a_champion_is_not_judged_on_rows_that_it_learned_from(retrain):
    rows = linear_rows(1500)
    retrain(rows[:1000])
    candidate = retrain(rows)
    tested = pd.read_parquet(str(candidate.folder / "evaluate" / "predictions"))
    unseen = np.isin(tested.query("split == 'test'").a.round(9), rows.a[1000:].round(9)).sum()
    assert result_of(candidate, "register")["rules"][-1]["detail"].startswith(f"On {unseen} rows")


def test_a_champion_whose_run_is_gone_stays(retrain):
    shutil.rmtree(retrain(linear_rows()).folder)
    assert "is gone" in objections(retrain(linear_rows(700)))


@pytest.mark.parametrize("seed", range(3))
def test_a_first_model_of_noise_is_not_promoted(retrain, seed):
    rows = linear_rows(seed=seed).assign(y=np.random.default_rng(9).normal(size=600))
    assert "the baseline's" in objections(retrain(rows))


def test_test_rows_of_one_class_make_no_small_gain_clear(retrain):
    rows = linear_rows().assign(day=pd.date_range("2024-01-01", periods=600))
    rows["y"] = (rows.index % 20 == 0) & (rows.index < 500)
    run = retrain(rows, penalty=1)
    assert "is not clearly better" in objections(run)
    assert "all of one class" in result_of(run, "evaluate")["headline"][-1]


def test_a_threshold_may_be_on_a_metric_of_probabilities(retrain):
    registry = {"at_least": {"auc": 0.99}, "at_most": {"log_loss": 2}}
    assert objections(retrain(class_rows(), registry=registry)).startswith("Its auc is 0.")


def test_after_a_change_of_loss_both_are_judged_by_the_new_one(retrain):
    retrain(linear_rows(), penalty=5)
    candidate = retrain(linear_rows(), loss="absolute")
    assert objections(candidate) == ""
    assert "its MAE of" in result_of(candidate, "register")["rules"][-1]["detail"]


def test_a_new_weight_wins_where_the_heavy_rows_differ(retrain):
    rows = linear_rows().assign(w=[1, 1, 20] * 200)
    rows["y"] += 5 * (rows.w > 1) * rows.c
    retrain(rows, features={"drop": "w"})
    assert objections(retrain(rows, data={"weight": "w"})) == ""


def test_rows_with_an_exposure_are_recognised_as_the_champions(retrain):
    rows, data = claim_rows(4000), {"exposure": "years"}
    assert objections(retrain(rows, penalty=1, data=data)) == ""
    assert "no newer data" in objections(retrain(rows, penalty=1, data=data))
    assert "needs the column 'years'" in objections(retrain(rows.drop(columns="years")))


@pytest.mark.parametrize(
    ("losses", "reason"),
    [(("squared", "binary"), "predicts 'y' itself"), (("binary", "squared"), "with two values")],
)
def test_a_chance_and_a_quantity_never_replace_each_other(retrain, losses, reason):
    rows = class_rows(1500, classes=(10, 20))
    retrain(rows[:1000], loss=losses[0])
    assert reason in objections(retrain(rows, loss=losses[1]))


def test_corrected_classes_are_newer_data_but_another_positive_class_is_not_promoted(retrain):
    rows = class_rows(1500)
    retrain(rows)
    assert objections(retrain(rows.assign(y=rows.y.mask(rows.a > 1, "lost")))) == ""
    renamed = retrain(class_rows(2000, classes=("retained", "churned")))
    assert "the chance of 'lost', and not of 'retained'" in objections(renamed)
