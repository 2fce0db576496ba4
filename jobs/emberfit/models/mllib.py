"""Handing a fold's rows to MLlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml import Estimator, Transformer
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructType

from emberfit.execution.spark.private import released
from emberfit.features.selector import FeatureSelector
from emberfit.models.cross_validation import CrossValidation, Trial

M = TypeVar("M", bound=Transformer)

_SCHEMA = (
    StructType().add("features", VectorUDT()).add("label", "double").add("held_out", "boolean")
)
_BAD_SETTINGS = ("requirement failed", "assertion failed", "SingularMatrixException", "NaNHistory")


@contextmanager
def cached_rows(
    cv: CrossValidation,
    selector: FeatureSelector,
    train: Sequence[int],
    holdout: Sequence[int] = (),
) -> Iterator[DataFrame]:
    """Columns `features`, `label` and `held_out`, in partitions that depend on the data alone."""
    data = cv.data

    def rows(partition: str) -> Iterator[pa.RecordBatch]:
        for batch in data.batches(partition, [*train, *holdout]):
            columns = [
                _vectors(selector.apply(batch.values)),
                batch.label,
                np.isin(batch.segment, holdout),
            ]
            yield pa.record_batch(columns, _SCHEMA.names)

    frame = cv.executor.on_spark().frame(rows, data.partitions, _SCHEMA).cache()
    try:
        yield frame
    finally:
        frame.unpersist()


@contextmanager
def fitted(learner: Estimator[M], rows: DataFrame) -> Iterator[M]:
    """MLlib's model, which a Connect server forgets at the end of the block."""
    model = learner.fit(rows)
    with released(model, rows.sparkSession):
        yield model


def _vectors(values: np.ndarray) -> pa.StructArray:
    """Rows as MLlib stores dense vectors, which spares the JVM a conversion of every value."""
    (rows, width), layout = values.shape, to_arrow_type(VectorUDT.sqlType())
    offsets = np.arange(0, values.size + 1, width, dtype=np.int32)
    dense, unused = np.ones(rows, np.int8), [pa.nulls(rows, layout[at].type) for at in (1, 2)]
    lists = pa.ListArray.from_arrays(offsets, values.ravel(), layout["values"].type)
    return pa.StructArray.from_arrays([dense, *unused, lists], fields=list(layout))


@contextmanager
def recording_failure(trial: Trial) -> Iterator[None]:
    """Record MLlib's refusal of a setting, such as a negative Poisson label, and search on.

    Anything else, such as a lost executor, is the engine's fault and fails the task.
    """
    from py4j.protocol import Py4JJavaError

    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        marker = next((marker for marker in _BAD_SETTINGS if marker in str(error)), None)
        if not marker:
            raise
        reason = str(error).partition(marker)[2].partition("\n")[0].strip(": ")
        trial.failure = reason[:200] or marker
