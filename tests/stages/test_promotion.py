"""Which retrained models replace the champion."""

import shutil

import numpy as np
import pandas as pd
import pytest
from tests.regression import linear_rows, result_of
from tests.scoring.ways import train


@pytest.fixture
def retrain(workspace, tmp_path):
    def run(rows, penalty=0.01, **sections):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        families = {"families": {"ridge": {"regParam": penalty}}}
        data = {"train": tmp_path / "rows.csv", "target": "y"}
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
