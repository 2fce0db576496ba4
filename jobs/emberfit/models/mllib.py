"""Handing a fold's rows to MLlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame

from emberfit.engine.tasks import map_to_frame
from emberfit.features.view import View
from emberfit.models.problem import Problem, Trial


@contextmanager
def cached_rows(
    problem: Problem, view: View, train: Sequence[int], holdout: Sequence[int] = ()
) -> Iterator[DataFrame]:
    """Columns `features`, `label` and `held_out`.

    MLlib samples split thresholds by partition. Here a partition is a part, whose rows and order
    depend on the data alone, so the fit does too.
    """
    data = problem.data

    def rows(part: str) -> Iterator[pa.RecordBatch]:
        for batch in data.batches(part, [*train, *holdout]):
            values = view.apply(batch.values)
            offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
            features = pa.ListArray.from_arrays(offsets, values.ravel())
            held_out = np.isin(batch.cell, holdout)
            yield pa.record_batch([features, batch.label, held_out], ["x", "label", "held_out"])

    frame = map_to_frame(
        problem.spark, rows, data.parts, "x array<double>, label double, held_out boolean"
    )
    frame = frame.select(array_to_vector(frame.x).alias("features"), "label", "held_out").cache()
    try:
        yield frame
    finally:
        frame.unpersist()


@contextmanager
def failing_only(trials: Sequence[Trial]) -> Iterator[None]:
    """Record MLlib's refusal of a setting, such as a negative Poisson label, and search on.

    Anything else, such as a lost executor, is the engine's fault and fails the task.
    """
    from py4j.protocol import Py4JJavaError

    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        marker = next((marker for marker in _REFUSALS if marker in str(error)), None)
        if not marker:
            raise
        reason = str(error).partition(marker)[2].partition("\n")[0].strip(": ")
        for trial in trials:
            trial.failure = reason[:200] or marker


_REFUSALS = ("requirement failed", "assertion failed", "SingularMatrixException", "NaNHistory")
