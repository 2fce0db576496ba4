"""The executor that runs functions as Spark tasks, through the DataFrame API, so also over Connect.

Pickle carries the tasks' results to the driver, and is never stored.
"""

import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import Self

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType
from pyspark.util import inheritable_thread_target
from upath import UPath

from emberfit.errors import UserError
from emberfit.execution.executor import Executor, Item, Result, Task
from emberfit.execution.gang import Gang
from emberfit.execution.spark import barrier, driver, session
from emberfit.execution.spark.settings import MASTER
from emberfit.execution.spark.storage import require_shared
from emberfit.workspace import Workspace

_DRIVER_THREADS = 3


class SparkExecutor(Executor):
    def __init__(self, workspace: Workspace, given: SparkSession | None = None) -> None:
        """On the workspace's Spark, which starts when it is first needed, or on the caller's."""
        self._workspace, self._given = workspace, given

    @cached_property
    def session(self) -> SparkSession:
        return session.with_code(self._given) if self._given else session.connect(self._workspace)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return _collect(self._range(items, len(items)), lambda own: map(work, own), items)

    def map_partitions(
        self, work: Task[Item, Result], items: Sequence[Item], most_tasks: int | None = None
    ) -> list[Result]:
        positions = self._range(items, 1 if len(items) == 1 else None)
        return _collect(positions.coalesce(most_tasks) if most_tasks else positions, work, items)

    def gang_size(self, wanted: int) -> int:
        return barrier.slots_for(self.session, wanted)

    def gang(self, work: Callable[[Gang], Result], tasks: int) -> list[Result]:
        return barrier.run(self.session, work, tasks)

    def frame(
        self,
        work: Callable[[Item], Iterable[pa.RecordBatch]],
        items: Sequence[Item],
        schema: StructType,
    ) -> DataFrame:
        """A DataFrame with one partition for each item."""

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return chain.from_iterable(map(work, _own(batches, items)))

        return self._range(items, len(items)).mapInArrow(task, schema)

    def threads(self, tasks: int) -> int:
        """On this machine, a few tasks may share out the cores that they would leave idle."""
        conf = self.session.conf
        if not session.is_local(self.session):
            return int(conf.get("spark.task.cpus", None) or 1)
        stated = re.match(r"local\[(\d+)", conf.get("spark.master") or "")
        return max(1, (int(stated[1]) if stated else len(os.sched_getaffinity(0))) // tasks)

    def on_spark(self) -> Self:
        return self

    def concurrently(self, job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """While one thread plans its next Spark job, the others keep the executors busy."""
        with ThreadPoolExecutor(_DRIVER_THREADS) as pool:
            return list(pool.map(inheritable_thread_target(self.session)(job), items))

    def warm_up(self) -> None:
        if not self._given and MASTER.fullmatch(master := session.address(self._workspace)):
            driver.start_early(master, self._workspace.spark_log)

    def check_storage(self, scratch: UPath) -> None:
        is_own = not self._given and session.address(self._workspace).startswith("local")
        if not (is_own or session.is_local(self.session)):
            require_shared(self, self.session, scratch)

    def _range(self, items: Sequence[Item], tasks: int | None) -> DataFrame:
        return self.session.range(0, len(items), 1, tasks or None)


def _own(batches: Iterable[pa.RecordBatch], items: Sequence[Item]) -> list[Item]:
    return [items[position] for batch in batches for position in batch.column(0).to_pylist()]


def _collect(positions: DataFrame, work: Task[Item, Result], items: Sequence[Item]) -> list[Result]:
    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        outcome: list[Result] | UserError
        try:
            outcome = list(work(own)) if (own := _own(batches, items)) else []
        except UserError as error:  # as a value, so that Spark neither retries nor wraps it
            outcome = error
        yield pa.record_batch({"outcome": [pickle.dumps(outcome)]})

    results: list[Result] = []
    for row in positions.mapInArrow(task, "outcome binary").collect():
        if isinstance(outcome := pickle.loads(row.outcome), UserError):
            raise outcome
        results += outcome
    return results
