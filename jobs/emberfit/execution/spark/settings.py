"""How emberfit configures Spark. Importing this loads no Spark code."""

import os
import re
import shutil
import sys
from pathlib import Path

from emberfit.errors import UserError
from emberfit.execution.spark.code import PACKAGE

SESSION_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}
"""Set on every session, whoever started its Spark."""

LOCAL_PACKAGE = "spark.emberfit.package"
"""Where the Python workers of a local Spark import emberfit from. Unset on a cluster."""

CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
"""While this variable is set, PySpark's functions build Connect plans rather than call a JVM."""

MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, ?\d+)?\])?|yarn|(spark|k8s)://.+")

_DEBIAN_JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")


def driver_settings(master: str) -> dict[str, str]:
    """For a JVM that emberfit starts on this machine."""
    settings = {
        **SESSION_SETTINGS,
        "spark.master": master,
        "spark.app.name": "emberfit",
        "spark.driver.memory": os.environ.get("EMBERFIT_SPARK_MEMORY", "2g"),
        "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
        "spark.python.sql.dataFrameDebugging.enabled": "false",  # several calls per expression
        # A gang that lacks slots fails after a minute, not ten.
        "spark.scheduler.barrier.maxConcurrentTasksCheck.interval": "3s",
        "spark.scheduler.barrier.maxConcurrentTasksCheck.maxFailures": "20",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    if jars := extra_jars():
        settings["spark.jars"] = ",".join(jars)
        settings["spark.driver.extraClassPath"] = os.pathsep.join(jars)
    if master.startswith("local"):
        settings |= {
            LOCAL_PACKAGE: str(PACKAGE),
            "spark.pyspark.python": sys.executable,
            "spark.python.daemon.module": "emberfit.execution.spark.daemon",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.shuffle.compress": "false",  # it crosses no network, and doubles hardly shrink
            "spark.buffer.size": str(1 << 20),  # to and from the Python workers
            # Listing local files is quicker than starting a task for each.
            "spark.sql.sources.parallelPartitionDiscovery.threshold": str(1 << 20),
            "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        }
    return settings


def extra_jars() -> list[str]:
    if "EMBERFIT_SPARK_JARS" in os.environ:
        return list(filter(None, os.environ["EMBERFIT_SPARK_JARS"].split(",")))
    return [str(_DEBIAN_JDBC_DRIVER)] if _DEBIAN_JDBC_DRIVER.exists() else []


def submit_connection(spark: str | None) -> str | None:
    """The Airflow connection in `submit:CONNECTION`, which asks for spark-submit per task."""
    scheme, _, connection = (spark or "").partition(":")
    return (connection or "spark_default") if scheme == "submit" else None


def require_master(url: str) -> None:
    if not MASTER.fullmatch(url):
        raise UserError(
            "--spark (or EMBERFIT_SPARK) takes sc://HOST:PORT, local[N], spark://HOST:PORT, yarn "
            "or k8s://URL, or auto for any; under Airflow also submit:CONNECTION."
        )


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{home}/bin/java" if home else "java"):
        raise UserError(
            f"{f'JAVA_HOME is {home}, which has no bin/java. ' if home else ''}"
            "Spark needs Java 17 or 21: apt install default-jre-headless, "
            "or brew install openjdk@17."
        )
