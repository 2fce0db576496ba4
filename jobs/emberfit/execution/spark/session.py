"""The Spark session that a workspace asks for."""

import os
import re
import time
from functools import cache
from hashlib import sha256
from typing import Any
from uuid import UUID

from pyspark.sql import SparkSession

from emberfit.errors import EngineError
from emberfit.execution.spark import code, driver, private, settings
from emberfit.workspace import Workspace

SUBMITTED = "submitted"
"""As a workspace's Spark: spark-submit started this process, and has chosen the master."""


def connect(workspace: Workspace) -> SparkSession:
    url = address(workspace)
    if url.startswith("sc://"):
        os.environ[settings.CONNECT_MODE] = "1"
        return _remote(*_shared_sessions(url, workspace))
    os.environ.pop(settings.CONNECT_MODE, None)
    if url == SUBMITTED:
        builder = SparkSession.builder.config(map={**settings.SESSION_SETTINGS})
        return with_code(builder.getOrCreate())
    settings.require_master(url)
    return with_code(driver.session(url, workspace.spark_log))


def with_code(spark: SparkSession) -> SparkSession:
    """A session whose executors have this code, whoever started it."""
    if is_local(spark):
        return spark
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        spark.addArtifacts(str(code.archive()), pyfile=True)
    else:
        spark.sparkContext.addPyFile(str(code.archive()))
    return spark


def is_local(spark: SparkSession) -> bool:
    """Whether emberfit started this Spark, with executors on this machine and this code."""
    return spark.conf.get(settings.LOCAL_PACKAGE, None) == str(code.PACKAGE)


def address(workspace: Workspace) -> str:
    from emberfit.execution.spark.server import ConnectServer  # executors lack its psutil

    return workspace.named_spark or ConnectServer(workspace).url or "local[*]"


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
def _remote(url: str, *others: str) -> SparkSession:
    from pyspark.errors import PySparkException
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as RemoteSession

    spark: Any = None
    try:
        spark = RemoteSession.builder.remote(url).create()
        private.keep_models_at_exit(spark)
        spark.client.set_retry_policies([DefaultPolicy(max_retries=4)])  # 4 s, not 10 minutes
        private.set_all(spark, settings.SESSION_SETTINGS)
    except PySparkException as error:
        if others and error.getCondition() == "INVALID_HANDLE.SESSION_CLOSED":
            spark.release_session_on_close = False
            spark.stop()  # or it would stay this process's default session
            return _remote(*others)
        host = url.partition("/;")[0]  # the rest may hold a token
        details = re.search(r'details = "(.*)"', str(error))
        cause = details[1] if details else error.getCondition()
        raise EngineError(f"Cannot use Spark Connect at {host}: {cause}") from None
    spark.client.set_retry_policies([DefaultPolicy(max_retries=6)])
    return with_code(spark)
