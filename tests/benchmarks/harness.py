"""Timing ours, its peers and a bare scan in one run, with Spark jobs and peak memory."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from emberfit.engine.server import Server
from emberfit.engine.services import stop
from emberfit.engine.session import connect
from emberfit.workspace import Workspace

FOLDER = Path(os.environ.get("EMBERFIT_BENCH_DIR", ".emberfit/bench")).resolve()
"""Generated inputs stay here between runs."""
SCALE = float(os.environ.get("EMBERFIT_BENCH_SCALE", "1"))
"""Shrinks every input, to try a benchmark out."""


@dataclass
class Cost:
    seconds: float
    jobs: int | None = None
    megabytes: float | None = None


@dataclass
class Row:
    name: str
    ours: Cost
    peers: dict[str, Cost] = field(default_factory=dict)
    scan: Cost | None = None

    HEADER = (
        "| Work | emberfit | Peers (their time ÷ ours) | ÷ bare scan | Spark jobs | Peak MB |\n"
        "| --- | --- | --- | --- | --- | --- |"
    )

    def __str__(self):
        ours = self.ours
        peers = "; ".join(
            f"{name} {cost.seconds:.2f} s ({cost.seconds / ours.seconds:.1f}×)"
            for name, cost in self.peers.items()
        )
        scan = f"{ours.seconds / self.scan.seconds:.1f}×" if self.scan else ""
        jobs = "" if ours.jobs is None else ours.jobs
        memory = f"{ours.megabytes:,.0f}" if ours.megabytes else ""
        return f"| {self.name} | {ours.seconds:.2f} s | {peers} | {scan} | {jobs} | {memory} |"


def workspace():
    return Workspace.locate(FOLDER / "home")


def warm_spark():
    return connect(workspace())


@contextlib.contextmanager
def warm_engine():
    """Keep a Connect server up, as `emberfit up` does. The commands find it and use it."""
    server = Server(workspace())
    server.start()
    try:
        server.wait()
        yield
    finally:
        stop([server.service])


def scaled(rows):
    return max(1000, int(rows * SCALE))


def generated(name, write):
    """The path of an input, which `write(path)` makes the first time."""
    path = FOLDER / f"scale-{SCALE:g}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{name}")
        write(draft)
        draft.rename(path)
    return path


def measure(work, repeats=1, spark=None):
    """The best of `repeats` runs. Pass the in-process `spark` to count its jobs."""
    costs = []
    for _ in range(repeats):
        jobs_before = _jobs_so_far(spark)
        with _peak_memory() as peak:
            started = time.perf_counter()
            work()
            seconds = time.perf_counter() - started
        jobs = _jobs_so_far(spark) - jobs_before if spark else None
        costs.append(Cost(seconds, jobs, max(peak) / 1e6))
    return min(costs, key=lambda cost: cost.seconds)


def scan(spark, path):
    """Spark reading every value of a Parquet folder, and doing nothing with it."""
    return measure(
        lambda: spark.read.parquet(str(path)).write.format("noop").mode("append").save(), 2
    )


def python(*arguments):
    """Run Python as a whole, cold process, and return what it printed."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def emberfit(*arguments):
    return python("-m", "emberfit", *arguments, "--home", workspace().home, "--json")


def _jobs_so_far(spark):
    return spark.sparkContext._jsc.sc().dagScheduler().nextJobId() if spark else 0


@contextlib.contextmanager
def _peak_memory():
    """Samples of the resident memory of this process and all that it started."""
    samples, done = [], threading.Event()

    def watch():
        while True:
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                samples.append(sum(process.memory_info().rss for process in family))
            if done.wait(0.5):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
        samples.append(0)
