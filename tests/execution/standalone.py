"""A standalone Spark cluster, and the network namespace that keeps LightGBM's socket private.

That socket has no authentication and listens on every interface, so it is only opened where
loopback is the only one.
"""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
from tests.projects import wait_for

from emberfit.execution.services import LOOPBACK, end, free_port

ISOLATED = (
    *("unshare", "--map-root-user", "--net"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
)
"""Runs the command that follows it in a new network namespace."""


def why_not_isolated():
    """None if this machine can make such a namespace."""
    try:
        tried = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    except FileNotFoundError:
        return "no network namespace for LightGBM's socket: unshare is not installed"
    if tried.returncode:
        return f"no network namespace for LightGBM's socket: {tried.stderr.strip()}"
    return None


def is_isolated():
    """Some kernels give every namespace tunnel devices, which are down."""
    return [name for name, own in psutil.net_if_stats().items() if own.isup] == ["lo"]


def run_isolated(*arguments, seconds, **options):
    """Python's exit status and output. Past the time, it is ended with all that it started."""
    command = [*ISOLATED, sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except BaseException:
            end(family(process))
            raise
    return process.returncode, output


def family(process):
    return [process, *process.children(recursive=True)]


@contextmanager
def cluster(folder, workers=2):
    """The master's URL, and the processes of its workers, which have one core each."""
    assert is_isolated()
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable)
    port, started = free_port(), []
    url = f"spark://{LOOPBACK}:{port}"

    def start(name, *arguments):
        command = ["spark-class", f"org.apache.spark.deploy.{name}", "--host", LOOPBACK]
        with (folder / "cluster.log").open("ab") as log:
            options = {"stdout": log, "stderr": log, "cwd": folder}
            started.append(psutil.Popen([*command, "--webui-port", "0", *arguments], **options))

    try:
        start("master.Master", "--port", str(port))
        wait_for(lambda: _is_listening(port), seconds=120, pause=0.1)
        for number in range(workers):
            start("worker.Worker", "--cores", "1", "--work-dir", folder / f"work-{number}", url)
        yield url, started[1:]
    finally:
        end([own for process in started for own in family(process)], patience=2)


def python_workers(worker):
    return [own for own in worker.children(recursive=True) if own.name().startswith("python")]


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0
