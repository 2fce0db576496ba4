"""The Spark session that a workspace asks for."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pyspark.sql import SparkSession

from emberfit.errors import UserError
from emberfit.workspace import Workspace

SESSION_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}
"""Set on every session, whoever started its Spark."""


def local_settings() -> dict[str, str]:
    """For a JVM that emberfit starts on this machine."""
    return {
        "spark.driver.memory": os.environ.get("EMBERFIT_SPARK_MEMORY", "2g"),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }


def connect(workspace: Workspace) -> SparkSession:
    url = workspace.spark or "local[*]"
    spark = _remote(url) if url.startswith("sc://") else _in_process(url, workspace.logs)
    for key, value in SESSION_SETTINGS.items():
        spark.conf.set(key, value)
    return spark


def require_java() -> None:
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise UserError(
            "Spark needs Java 17 or 21: apt install default-jre-headless, "
            "or brew install openjdk@17."
        )


@cache
def _remote(url: str) -> SparkSession:
    return SparkSession.builder.remote(url).create()


def _in_process(master: str, logs: Path) -> SparkSession:
    if running := SparkSession.getActiveSession():
        return running
    require_java()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with _output_to(logs / "spark.log"):
        return SparkSession.builder.master(master).config(map={**local_settings()}).getOrCreate()


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """A JVM started in here inherits the file as its standard output and error, for good."""
    log.parent.mkdir(parents=True, exist_ok=True)
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with log.open("ab") as file:
        for stream in saved:
            os.dup2(file.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
