"""Every use of PySpark's private API, each with its reason. Check them when its version changes."""

import atexit
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pyspark import SparkContext


def active_context() -> SparkContext | None:
    """The public `getOrCreate` would start a JVM, and with its output on the terminal."""
    return SparkContext._active_spark_context


def warm_up(spark: Any) -> None:
    """Have the JVM load its SQL engine, which otherwise slows the first real query by seconds."""
    # The public `collect` reads a Python socket, which a daemon thread must not hold at exit.
    spark._jsparkSession.sql("SELECT sum(id) FROM range(9) GROUP BY id % 2").collectAsList()


def set_all(remote: Any, settings: Mapping[str, str]) -> None:
    """In one round trip, where the public `set` takes one for each key."""
    remote.conf._set_all(settings, silent=False)


def keep_models_at_exit(remote: Any) -> None:
    """Or the client would drop every fitted model of its session, other tasks' included."""
    atexit.unregister(remote.client._cleanup_ml_cache)


@contextmanager
def released(model: Any, spark: Any) -> Iterator[None]:
    """Have a Connect server forget an MLlib model at the end of the block.

    Left to itself, PySpark tells the server so from the model's finaliser. The garbage collector
    may run that in the middle of another gRPC call, which deadlocks; a spare reference stops it.
    """
    from pyspark.ml.util import RemoteModelRef

    reference: Any = getattr(model, "_java_obj", None)
    if is_remote := isinstance(reference, RemoteModelRef):
        reference.add_ref()
    try:
        yield
    finally:
        if is_remote:
            spark.client._delete_ml_cache([reference.ref_id])
