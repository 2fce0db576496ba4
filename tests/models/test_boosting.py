import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
from tests.regression import frame_of, linear_rows, pipeline_of, run_rows

from emberfit.models.families import boosting

SECTIONS = {"split": {"folds": 0}, "train": {"families": {"lightgbm": {"rounds": 10}}}}


def test_threads_do_not_change_the_model(workspace, monkeypatch):
    rows, found = linear_rows(3000), []
    monkeypatch.setattr(boosting, "THREADED_VALUES", 0)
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
