"""A Spark Connect server on this machine: on loopback, and closed to clients without its token."""

import os
import sys
from pathlib import Path
from secrets import token_hex

import psutil

from emberfit.execution.services import LOOPBACK, Service, end_with_parent, free_port, python_module
from emberfit.execution.spark.settings import CONNECT_MODE, require_java, require_master
from emberfit.workspace import Workspace

_TOKEN = "SPARK_CONNECT_AUTHENTICATE_TOKEN"


class ConnectServer:
    def __init__(self, workspace: Workspace, folder: Path | None = None) -> None:
        """The workspace's shared server or, given a folder for its state, a private one."""
        self.service = Service("spark", folder or workspace.home / "services", workspace.spark_log)
        self._master = workspace.named_spark or "local[*]"
        self._url_file = self.service.folder / "spark.url"

    @property
    def url(self) -> str | None:
        """Where to connect, token included, if the server is ready."""
        ready = self.service.running and self._url_file.exists()
        return self._url_file.read_text() if ready else None

    def start(self, port: int = 0, *, detach: bool = False) -> str:
        """Return at once, with the URL that the server will have."""
        require_master(self._master)
        require_java()
        port, token = port or free_port(), token_hex(16)
        if not self.service.running:
            self._url_file.unlink(missing_ok=True)
        command = python_module(__name__, self._master, port, self._url_file, self.service.log)
        self.service.start(command, {**os.environ, _TOKEN: token}, detach=detach)
        return _url(port, token)

    def wait(self) -> None:
        self.service.wait_until(self._url_file.exists)


def _url(port: int, token: str) -> str:
    # With a token, PySpark insists on TLS for every host but the literal `localhost`.
    return f"sc://localhost:{port}/;token={token}"


def _serve(master: str, port: int, url_file: Path, log: Path) -> None:
    from emberfit.execution.spark import driver, private

    os.environ.pop(CONNECT_MODE, None)
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": str(port),
        "spark.connect.execute.manager.detachedTimeout": "60s",  # ends a killed client's queries
        "spark.connect.session.manager.defaultSessionTimeout": "-1",
        # Sessions that bring their own code need their own workers. Local ones bring none.
        "spark.sql.artifact.isolation.enabled": str(not master.startswith("local")).lower(),
    }
    spark = driver.session(master, log, settings)
    draft = url_file.with_suffix(".draft")
    draft.touch(0o600)
    draft.write_text(_url(port, os.environ[_TOKEN]))
    draft.rename(url_file)
    private.warm_up(spark)
    psutil.wait_procs(psutil.Process().children())  # the JVM, which in turn ends with this process


if __name__ == "__main__":
    end_with_parent()
    _serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
