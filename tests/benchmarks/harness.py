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

from emberfit.execution.services import stop
from emberfit.execution.spark.server import ConnectServer
from emberfit.execution.spark.session import connect
from emberfit.workspace import Workspace

FOLDER = Path(os.environ.get("EMBERFIT_BENCH_DIR", ".emberfit/bench")).resolve()
"""Generated inputs stay here between runs."""
SCALE = float(os.environ.get("EMBERFIT_BENCH_SCALE", "1"))
"""Shrinks every input, to try a benchmark out."""
_JOBS = FOLDER / "jobs.log"


def log_jobs():
    """Have every JVM that starts from now on write a line for each Spark job."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    _JOBS.write_text("")
    os.environ.update(SPARK_CONF_DIR=str(Path(__file__).parent), EMBERFIT_BENCH_JOBS=str(_JOBS))


@dataclass(order=True)
class Cost:
    seconds: float
    jobs: int = 0
    megabytes: float = 0

    def __add__(self, other):
        peak = max(self.megabytes, other.megabytes)
        return Cost(self.seconds + other.seconds, self.jobs + other.jobs, peak)


@dataclass
class Trace:
    """What a call returned, and when it used what."""

    value: object
    start: float
    end: float
    memory: list[tuple[float, float]]

    @classmethod
    def of(cls, work, *arguments):
        with _memory_samples() as memory:
            start = time.time()
            return cls(work(*arguments), start, time.time(), memory)

    @property
    def cost(self):
        return self.between(self.start, self.end)

    def between(self, start, end):
        jobs = (int(line) / 1000 for line in _JOBS.read_text().splitlines())
        near = (megabytes for at, megabytes in self.memory if start - 0.6 <= at <= end)
        return Cost(end - start, sum(start <= at <= end for at in jobs), max(near, default=0))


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

    @property
    def ratios(self):
        return "; ".join(
            f"{name} {cost.seconds:.2f} s ({cost.seconds / self.ours.seconds:.1f}×)"
            for name, cost in self.peers.items()
        )

    def __str__(self):
        ours, peers = self.ours, self.ratios
        scan = f"{ours.seconds / self.scan.seconds:.1f}×" if self.scan else ""
        memory = f"{ours.megabytes:,.0f}" if ours.megabytes else ""
        return f"| {self.name} | {ours.seconds:.2f} s | {peers} | {scan} | {ours.jobs} | {memory} |"


def workspace():
    return Workspace.locate(FOLDER / "home").with_spark()


def warm_spark():
    return connect(workspace())


@contextlib.contextmanager
def warm_engine():
    """Keep a Connect server up, as `emberfit up` does. DAGs and `--spark auto` find it."""
    server = ConnectServer(workspace())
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


def measure(work, repeats=1):
    """The best of `repeats` runs."""
    return min(Trace.of(work).cost for _ in range(repeats))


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


@contextlib.contextmanager
def _memory_samples():
    """The time and the resident megabytes of this process and all that it started."""
    samples, done = [], threading.Event()

    def watch():
        while True:
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                samples.append((time.time(), sum(p.memory_info().rss for p in family) / 1e6))
            if done.wait(0.5):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
