"""The Spark session that a workspace asks for."""

import atexit
import os
import re
import threading
import time
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any
from uuid import UUID

from pyspark.sql import SparkSession

from emberfit.engine import code, driver
from emberfit.engine.errors import EngineError
from emberfit.engine.interrupts import SPARK_STARTER
from emberfit.engine.server import Server
from emberfit.engine.settings import (
    CONNECT_MODE,
    LOCAL_PACKAGE,
    MASTER,
    SESSION_SETTINGS,
    driver_settings,
    require_master,
)
from emberfit.workspace import Workspace

SUBMITTED = "submitted"
"""As a workspace's Spark: spark-submit started this process, and has chosen the master."""


def connect(workspace: Workspace) -> SparkSession:
    url = _address(workspace)
    if url == "sail" or url.startswith("sc://"):
        os.environ[CONNECT_MODE] = "1"
    else:
        os.environ.pop(CONNECT_MODE, None)
    if url == "sail":
        from emberfit.engine import sail

        return _remote(sail.start(), ship=False)
    if url.startswith("sc://"):
        return _remote(*_shared_sessions(url, workspace), ship=True)
    if url == SUBMITTED:
        return _submitted()
    require_master(url)
    return _in_process(url, workspace)


def start_early(workspace: Workspace) -> None:
    """If this process will need its own JVM, start it while Python gets on with other work."""

    def start() -> None:
        with suppress(Exception):  # `connect` meets the same fault, and reports it
            driver.warm_up(_in_process(url, workspace))

    if MASTER.fullmatch(url := _address(workspace)) and not driver.started():
        threading.Thread(target=start, name=SPARK_STARTER, daemon=True).start()


def on_cluster(workspace: Workspace) -> bool:
    """Whether the executors may be on other machines."""
    url = _address(workspace)
    return not (url == "sail" or url.startswith("local") or _is_local(connect(workspace)))


def threads_per_task(spark: SparkSession, tasks: int) -> int:
    """On this machine, a few tasks may share out the cores that they would leave idle."""
    if not _is_local(spark):
        return int(spark.conf.get("spark.task.cpus", None) or 1)
    stated = re.match(r"local\[(\d+)", spark.conf.get("spark.master") or "")
    return max(1, (int(stated[1]) if stated else len(os.sched_getaffinity(0))) // tasks)


def _is_local(spark: SparkSession) -> bool:
    """Whether emberfit started this Spark, with executors on this machine and this code."""
    return spark.conf.get(LOCAL_PACKAGE, None) == str(code.PACKAGE)


def _address(workspace: Workspace) -> str:
    return workspace.spark or Server(workspace).url or "local[*]"


def _in_process(master: str, workspace: Workspace) -> SparkSession:
    return driver.session(driver_settings(master), workspace.logs / "spark.log")


@cache
def _submitted() -> SparkSession:
    spark = SparkSession.builder.config(map={**SESSION_SETTINGS}).getOrCreate()
    spark.sparkContext.addPyFile(str(code.archive()))
    return spark


def _shared_sessions(url: str, workspace: Workspace) -> tuple[str, ...]:
    """The URLs of the sessions to join, best first.

    Tasks and commands with the same code share a session, since each new one starts new Python
    workers. emberfit's servers keep it open. Others close it for good after an idle hour, and
    there each half hour has a session of its own.
    """
    if "session_id=" in url:
        return (url,)
    prefix = f"{url.rstrip('/;')}{'' if '/;' in url else '/'};session_id="
    keys = (f"{workspace.runs} {code.digest()} {age}" for age in ("", time.time() // 1800))
    return tuple(
        f"{prefix}{UUID(bytes=sha256(key.encode()).digest()[:16], version=4)}" for key in keys
    )


@cache
def _remote(url: str, *others: str, ship: bool) -> SparkSession:
    from pyspark.errors import PySparkException
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as RemoteSession

    spark: Any = None
    try:
        spark = RemoteSession.builder.remote(url).create()
        # At exit a client drops every fitted model of its session, other tasks' included.
        atexit.unregister(spark.client._cleanup_ml_cache)
        spark.client.set_retry_policies([DefaultPolicy(max_retries=4)])  # 4 s, not 10 minutes
        spark.conf._set_all(SESSION_SETTINGS, silent=False)
    except PySparkException as error:
        if others and error.getCondition() == "INVALID_HANDLE.SESSION_CLOSED":
            spark.release_session_on_close = False
            spark.stop()  # or it would stay this process's default session
            return _remote(*others, ship=ship)
        address = url.partition("/;")[0]  # the rest may hold a token
        details = re.search(r'details = "(.*)"', str(error))
        cause = details[1] if details else error.getCondition()
        raise EngineError(f"Cannot use Spark Connect at {address}: {cause}") from None
    spark.client.set_retry_policies([DefaultPolicy(max_retries=6)])
    if ship and not _is_local(spark):
        spark.addArtifacts(str(code.archive()), pyfile=True)
    return spark
