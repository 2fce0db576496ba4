"""Gangs as Spark's barrier stages, whose tasks start together and fail together."""

import pickle
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from math import inf

import pyarrow as pa
from pyspark import BarrierTaskContext
from pyspark.sql import SparkSession

from emberfit.errors import EngineError
from emberfit.execution.executor import Result
from emberfit.execution.gang import Gang, NoGangError

ATTEMPTS = 3
"""Spark itself does not repeat a barrier stage whose results go to the driver."""
REGISTRATION_SECONDS, QUIET_SECONDS = 30, 1
"""What a new application's executors get to register in, before their slots are counted. Once
two slots are there, a pause in their coming ends the wait."""
_TOO_FEW_SLOTS = "SPARK-24819"


class BarrierGang(Gang):
    def __init__(self) -> None:
        self._context = BarrierTaskContext.get()
        self._tasks = self._context.getTaskInfos()
        super().__init__(self._context.partitionId(), len(self._tasks))

    def all_gather(self, message: str) -> list[str]:
        return self._context.allGather(message)

    def addresses(self) -> list[str]:
        host = socket.gethostbyname(self._tasks[self.rank].address.partition(":")[0])
        with socket.socket() as reserved:  # until all have chosen, so that no two get one port
            reserved.bind(("", 0))
            return self.all_gather(f"{host}:{reserved.getsockname()[1]}")


def slots_for(spark: SparkSession, tasks: int) -> int:
    """As many as it has, up to `tasks`. Spark has the last word, but may take ten minutes."""
    is_local = (spark.conf.get("spark.master", None) or "").startswith("local")
    is_dynamic = (spark.conf.get("spark.dynamicAllocation.enabled", None) or "").lower() == "true"
    if is_dynamic and not is_local:
        raise NoGangError(
            "set spark.dynamicAllocation.enabled to false, so that Spark can run "
            f"{tasks:,} tasks together"
        )
    deadline = time.monotonic() + (0 if is_local else REGISTRATION_SECONDS)
    slots, before = _most_slots(spark), 0.0
    while slots < tasks and (slots < 2 or slots > before) and time.monotonic() < deadline:
        time.sleep(QUIET_SECONDS)
        slots, before = _most_slots(spark), slots
    if slots < 2:
        raise NoGangError(f"give Spark slots for {tasks:,} tasks at once: it has {slots:,}")
    return int(min(slots, tasks))


def run(spark: SparkSession, work: Callable[[Gang], Result], tasks: int) -> list[Result]:
    def task(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # Every fault is raised: only a failed task makes Spark end those that wait for it.
        yield pa.record_batch({"result": [pickle.dumps(work(BarrierGang()))]})

    for _ in range(ATTEMPTS):
        stage = spark.range(0, tasks, 1, tasks).mapInArrow(task, "result binary", barrier=True)
        try:
            return [pickle.loads(row.result) for row in stage.collect()]
        except Exception as error:  # whose type depends on the kind of session
            if _TOO_FEW_SLOTS in str(error):
                raise EngineError(
                    f"Spark has no slots for {tasks:,} tasks at once. Add executors or cores."
                ) from None
            failure = error
    raise EngineError(
        f"{tasks:,} Spark tasks that work together failed {ATTEMPTS} times, last with: "
        f"{_cause(failure)}\nCheck that the executors have enough memory, and can reach each "
        "other on any TCP port."
    ) from failure


def _most_slots(spark: SparkSession) -> float:
    """Connect does not tell, but a range has a partition for each core unless told otherwise."""
    overrides = "spark.default.parallelism", "spark.sql.leafNodeDefaultParallelism"
    if any(spark.conf.get(name, None) for name in overrides):
        return inf
    (plan,) = spark.sql("EXPLAIN SELECT * FROM range(1)").collect()
    cores = re.search(r"splits=(\d+)", plan[0])
    return int(cores[1]) // int(spark.conf.get("spark.task.cpus", None) or 1) if cores else inf


def _cause(error: Exception) -> str:
    """One line of Spark's pages of them: Python's own error, or else why the stage failed."""
    text = str(error).strip()
    in_python = re.findall(r"^[\w.]+Error: .*", text, re.M)
    in_spark = re.findall(r"finished unsuccessfully\.\s+(.*)", text)
    return (in_python or in_spark or [text.partition("\n")[0]])[0]
