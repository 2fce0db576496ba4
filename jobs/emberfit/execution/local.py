"""The executor that uses this machine's cores: threads, since Arrow and NumPy release the GIL.

Memory is bounded by what one task holds, times the cores.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, NoReturn

from threadpoolctl import ThreadpoolController

from emberfit.execution.executor import Executor, Item, Result, Task
from emberfit.execution.gang import ALONE, Gang, NoGangError
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from emberfit.execution.spark.executor import SparkExecutor

_task = threading.local()


@cache
def _thread_pools(with_scipy: bool) -> ThreadpoolController:
    """It knows the libraries that were loaded when it was made, and SciPy brings its own BLAS."""
    return ThreadpoolController()


@contextmanager
def thread_pool(threads: int, blas_threads: int = 1) -> Iterator[ThreadPoolExecutor]:
    """Its threads fill the cores, so BLAS is held back while it lasts."""
    blas = _thread_pools("scipy.linalg" in sys.modules)
    with (
        blas.limit(limits=blas_threads if threads > 1 else None, user_api="blas"),
        ThreadPoolExecutor(threads) as pool,
    ):
        yield pool


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """For a task that has idle cores to itself."""
    if min(threads, len(items)) <= 1:
        return list(map(work, items))
    with thread_pool(threads) as pool:
        return list(pool.map(work, items))


def stop_if_cancelled() -> None:
    """For a long task to call now and then: a thread cannot be ended from outside."""
    if (cancelled := getattr(_task, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


class LocalExecutor(Executor):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._cores = workspace, workspace.cores or len(os.sched_getaffinity(0))

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._run(lambda own: map(work, own), [[item] for item in items])

    def map_partitions(
        self, work: Task[Item, Result], items: Sequence[Item], most_tasks: int | None = None
    ) -> list[Result]:
        tasks = min(self._cores, len(items), most_tasks or len(items))
        edges = [at * len(items) // tasks for at in range(tasks)] + [len(items)]
        return self._run(work, [items[start:end] for start, end in pairwise(edges)])

    def gang_size(self, wanted: int) -> NoReturn:
        """Threads share one memory, so a gang of them would hold no more than one task does."""
        raise NoGangError("spread the rows over Spark's tasks with --spark URL")

    def gang(self, work: Callable[[Gang], Result], tasks: int) -> list[Result]:
        if tasks > 1:
            self.gang_size(tasks)
        return [work(ALONE)]

    def threads(self, tasks: int) -> int:
        return max(1, self._cores // tasks)

    def on_spark(self) -> SparkExecutor:
        from emberfit.execution.spark.executor import SparkExecutor

        return SparkExecutor(self._workspace)

    def _run(self, work: Task[Item, Result], tasks: Sequence[Sequence[Item]]) -> list[Result]:
        cancelled, begun, total = threading.Event(), count(1), sum(map(len, tasks))

        def counted(own: Sequence[Item]) -> Iterator[Item]:
            for item in own:
                stop_if_cancelled()
                self.progress = f"{next(begun):,}/{total:,}"
                yield item

        def task(own: Sequence[Item]) -> list[Result]:
            _task.cancelled = cancelled
            return list(work(counted(own)))

        if min(len(tasks), self._cores) <= 1:
            return list(chain.from_iterable(map(work, tasks)))
        with thread_pool(self._cores, self.threads(len(tasks))) as pool:
            try:
                return list(chain.from_iterable(pool.map(task, tasks)))
            finally:
                cancelled.set()
                self.progress = ""
