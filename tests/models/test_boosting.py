import numpy as np
import pyarrow as pa
from tests.regression import linear_rows, pipeline_of, run_rows

from emberfit.execution.spark.session import threads_per_task
from emberfit.models.families import boosting


def test_threads_do_not_change_the_model(workspace, spark, monkeypatch):
    rows, found = linear_rows(20_000), []
    sections = {"split": {"folds": 0}, "train": {"families": {"lightgbm": {"rounds": 30}}}}
    monkeypatch.setattr(boosting, "THREADED_VALUES", 0)
    for threads in (1, 3):
        monkeypatch.setattr(boosting, "threads_per_task", lambda *_, threads=threads: threads)
        model = pipeline_of(run_rows(workspace, rows, "select", **sections))
        assert f"[num_threads: {threads}]" in model.blend.models["lightgbm"].text
        found.append(model.predict(pa.Table.from_pandas(rows))["prediction"])
    np.testing.assert_array_equal(*found)


def test_a_lone_task_gets_every_core_and_each_of_many_gets_one(spark):
    cores = spark.sparkContext.defaultParallelism
    assert [threads_per_task(spark, tasks) for tasks in (1, cores, 99 * cores)] == [cores, 1, 1]
