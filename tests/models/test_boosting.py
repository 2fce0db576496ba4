import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import monotonic

import numpy as np
import pyarrow as pa
import pytest
from tests.regression import frame_of, linear_rows, pipeline_of, result_of, run_rows

from emberfit.errors import SpecError
from emberfit.execution.gang import Gang
from emberfit.models import learner
from emberfit.models.families import binned, boosting
from emberfit.models.families.booster import Booster
from emberfit.models.families.booster_gang import GangBooster, Timer
from emberfit.stages import rank

SECTIONS = {"split": {"folds": 0}, "train": {"families": {"lightgbm": {"rounds": 10}}}}


def test_threads_do_not_change_the_model(workspace, monkeypatch):
    rows, found = linear_rows(3000), []
    monkeypatch.setattr(learner, "THREADED_VALUES", 0)
    for cores in (1, 2):
        model = pipeline_of(run_rows(replace(workspace, cores=cores), rows, "select", **SECTIONS))
        assert f"[num_threads: {cores}]" in model.blend.models["lightgbm"].text
        found.append(model.predict(pa.Table.from_pandas(rows))["prediction"])
    np.testing.assert_array_equal(*found)


def test_threads_predict_with_one_model_at_different_rounds(workspace):
    full = pipeline_of(run_rows(workspace, linear_rows(), "select", **SECTIONS)).blend.models
    models = [full["lightgbm"].model_copy(update={"rounds": rounds}) for rounds in (1, 10)] * 10
    frame = frame_of(np.random.default_rng(0).normal(size=(5000, 3)))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda model: model.predict(frame), models))
    np.testing.assert_array_equal(found, [model.predict(frame) for model in models[:2]] * 10)


def test_a_lone_task_gets_every_core_and_each_of_many_gets_one(executor):
    cores = len(os.sched_getaffinity(0))
    assert [executor.threads(tasks) for tasks in (1, cores, 99 * cores)] == [cores, 1, 1]


def cross_validation(workspace, **train):
    sections = SECTIONS | {"train": SECTIONS["train"] | train}
    run = run_rows(workspace, linear_rows(), "rank", **sections)
    return rank.cross_validation(run, run.folder)


def test_past_the_budget_this_machine_names_one_that_is_enough(workspace):
    def fit(memory_mb):
        train = SECTIONS["train"] | {"memory_mb": memory_mb}
        return run_rows(workspace, linear_rows(33_000), "refit", **SECTIONS | {"train": train})

    with pytest.raises(SpecError, match="--spark URL") as raised:
        fit(1)  # which holds the search's rows, but not the final fit's
    fit(int(re.search(r"--set train.memory_mb=(\d+)", str(raised.value))[1]))


def test_learners_that_hold_doubles_are_left_out_past_the_budget(workspace):
    heavy = ["additive", "kernel_ridge", "boosted_additive"]
    train = {"families": dict.fromkeys(heavy) | {"lightgbm": {"rounds": 5}}, "memory_mb": 0.1}
    run = run_rows(workspace, linear_rows(), "select", **SECTIONS | {"train": train})
    failures = {own["family"]: own["failure"] for own in result_of(run, "select")["leaderboard"]}
    assert failures.pop("lightgbm") is None
    assert ["train.memory_mb is 0.1" in failures[family] for family in heavy] == [True] * 3


def test_an_additive_start_is_left_out_of_a_gang(workspace):
    (trial,) = boosting.fit(cross_validation(workspace, memory_mb=0.01), [{"start": "additive"}])
    assert trial.failure == boosting.NO_START


def test_the_size_of_slices_does_not_change_the_model(workspace, monkeypatch):
    cv = cross_validation(workspace)
    (whole,) = boosting.fit(cv, cv.spec.train.settings("lightgbm"))
    monkeypatch.setattr(binned, "_PUSHED_VALUES", 21)
    (sliced,) = boosting.fit(cv, cv.spec.train.settings("lightgbm"))
    assert sliced.models[0].text == whole.models[0].text


@pytest.mark.parametrize("tasks", [2, 3, 7])
def test_tasks_share_the_rows_equally_however_few_the_partitions(workspace, tasks):
    cv = cross_validation(workspace)
    (alone,), (member,) = Booster.for_folds(cv, 1), GangBooster.for_folds(cv, tasks)
    counts = [
        sum(len(batch.label) for batch in cv.data.batches(alone.fold.train, partition))
        for partition in cv.data.partitions
    ]
    member = replace(member, fold=cv.folds[0].model_copy(update={"holdout": []}))

    def labels(booster):
        rows, _ = booster.rows_to_bin()
        found = np.concatenate([block.truth.actual for block in rows.blocks])
        assert len(found) == rows.count
        return found

    shares = [
        labels(replace(member, gang=Gang(rank, tasks), train_counts=counts))
        for rank in range(tasks)
    ]
    np.testing.assert_array_equal(np.concatenate(shares), labels(alone))
    assert np.ptp(list(map(len, shares))) <= 1


def test_a_task_with_time_left_stops_with_one_that_has_none():
    class WithLatePartner(Gang):
        def all_gather(self, message):
            return [message, "0"]

    assert not Timer(Gang(), monotonic() + 60).is_late(1)
    assert Timer(WithLatePartner(), monotonic() + 60).is_late(1)
