"""Handing a fold's rows to MLlib, and taking its fitted tree back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar
from uuid import uuid4

import numpy as np
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml import Estimator, Transformer
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.util import MLWritable
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructType
from upath import UPath

from emberfit.dataset.partitions import list_partitions, read_partition
from emberfit.execution.spark.private import released
from emberfit.execution.spark.storage import spark_path
from emberfit.features.selector import FeatureSelector
from emberfit.models.cross_validation import CrossValidation, Trial
from emberfit.models.tree.model import Tree
from emberfit.storage.files import remove

M = TypeVar("M", bound=Transformer)

_SCHEMA = StructType().add("features", VectorUDT()).add("label", "double").add("weight", "double")
_BAD_SETTINGS = ("requirement failed", "assertion failed", "SingularMatrixException", "NaNHistory")


@contextmanager
def cached_rows(
    cv: CrossValidation, selector: FeatureSelector, train: list[int]
) -> Iterator[DataFrame]:
    """Columns `features`, `label` and `weight`, in partitions that depend on the data alone."""
    data = cv.data

    def rows(partition: str) -> Iterator[pa.RecordBatch]:
        for batch in data.batches(train, partition):
            columns = _vectors(selector.apply(batch.values)), batch.label, batch.truth.label_weight
            yield pa.record_batch(list(columns), _SCHEMA.names)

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
    """Record a user error that MLlib finds, such as a negative Poisson label, and search on.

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


def export_tree(fitted: MLWritable, scratch: UPath) -> Tree:
    """Saving is the only way to a fitted tree's nodes that also works over Spark Connect."""
    folder = scratch / f"mllib-{uuid4().hex}"
    fitted.save(spark_path(folder))
    nodes = pa.concat_tables(map(read_partition, list_partitions(folder / "data")))
    remove(folder)
    nodes = nodes.sort_by("id").flatten()
    ids, left = nodes["id"].to_numpy(), nodes["leftChild"].to_numpy()
    leaf, bounds = left < 0, nodes["split.leftCategoriesOrThreshold"].to_pylist()
    return Tree(
        feature=np.where(leaf, 0, nodes["split.featureIndex"].to_numpy()),
        threshold=np.array([bound[0] if bound else 0.0 for bound in bounds]),
        left=np.where(leaf, ids, left),
        right=np.where(leaf, ids, nodes["rightChild"].to_numpy()),
        value=nodes["prediction"].to_numpy(),
        gain=np.where(leaf, 0, nodes["gain"].to_numpy() * nodes["rawCount"].to_numpy()),
    )
