"""A Spark driver whose JVM belongs to this process, and ends with it."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from emberfit.execution.spark import private
from emberfit.execution.spark.settings import LOCAL_PACKAGE, driver_settings, require_java

_starting = threading.Lock()


def session(master: str, log: Path, extra: dict[str, str] | None = None) -> SparkSession:
    """This process's session. The first call starts the JVM, with its output going to the log."""
    settings = driver_settings(master) | (extra or {})
    with _starting:
        return SparkSession(private.active_context() or _start(settings, log))


def start_early(master: str, log: Path) -> None:
    """Start the JVM while Python gets on with other work."""
    from emberfit.execution.interrupts import SPARK_STARTER  # executors lack its psutil

    def start() -> None:
        with suppress(Exception):  # `session` meets the same fault again, and reports it
            private.warm_up(session(master, log))

    if not (_starting.locked() or private.active_context()):
        threading.Thread(target=start, name=SPARK_STARTER, daemon=True).start()


def _start(settings: dict[str, str], log: Path) -> SparkContext:
    from emberfit.execution.interrupts import handler_kept  # executors lack its psutil

    require_java()
    if LOCAL_PACKAGE in settings:
        os.environ["PYSPARK_PYTHON"] = sys.executable
    conf = SparkConf().setAll(list(settings.items()))
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        gateway = launch_gateway(conf, {"stdout": file, "stderr": file})
    with handler_kept():
        return SparkContext(conf=conf, gateway=gateway)
