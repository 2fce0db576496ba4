"""A Spark driver whose JVM belongs to this process, and ends with it."""

import os
import sys
import threading
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from emberfit.execution.spark import code, private
from emberfit.execution.spark.settings import LOCAL_PACKAGE, require_java

_starting = threading.Lock()


def session(settings: dict[str, str], log: Path) -> SparkSession:
    """This process's session. The first call starts the JVM, with its output going to the log."""
    with _starting:
        return SparkSession(private.active_context() or _start(settings, log))


def started() -> bool:
    return _starting.locked() or private.active_context() is not None


def warm_up(spark: SparkSession) -> None:
    """Have the JVM load its SQL engine, which otherwise slows the first real query by seconds."""
    private.run_in_jvm(spark, "SELECT sum(id) FROM range(9) GROUP BY id % 2")


def _start(settings: dict[str, str], log: Path) -> SparkContext:
    from emberfit.execution.interrupts import handler_kept  # executors lack its psutil

    require_java()
    if LOCAL_PACKAGE in settings:
        os.environ["PYSPARK_PYTHON"] = sys.executable
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        gateway = launch_gateway(_conf(settings), {"stdout": file, "stderr": file})
    with handler_kept():
        context = SparkContext(conf=_conf(settings), gateway=gateway)
    if LOCAL_PACKAGE not in settings:
        context.addPyFile(str(code.archive()))
    return context


def _conf(settings: dict[str, str]) -> SparkConf:
    return SparkConf().setAll(list(settings.items()))
