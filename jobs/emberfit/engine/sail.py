"""Sail: a Spark Connect server with no JVM, which runs inside this process."""

import os
from functools import cache
from typing import Any

from emberfit.errors import UserError


def start() -> str:
    """The URL of this process's server, which listens on loopback and ends with the process."""
    host, port = _server().listening_address
    return f"sc://{host}:{port}"


@cache
def _server() -> Any:
    os.environ.setdefault("RUST_LOG", "error")
    # From a file's statistics, Sail takes a column of one value and NaNs to be constant.
    os.environ["SAIL_EXECUTION__COLLECT_STATISTICS"] = "false"
    try:
        from pysail.spark import SparkConnectServer
    except ImportError:
        raise UserError("--spark sail needs an extra: pip install 'emberfit[sail]'.") from None
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start(background=True)
    return server
