"""What the subjects know of where their work runs.

They hand over functions of items, such as files, and get small results back. A function may run in
another process, and more than once, so it holds no executor and writes its files whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from upath import UPath

from emberfit.execution.gang import Gang

if TYPE_CHECKING:
    from emberfit.execution.spark.executor import SparkExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = Callable[[Iterable[Item]], Iterable[Result]]


class Executor(ABC):
    progress = ""
    """How far the present pass has come, where that is known."""

    @abstractmethod
    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """One task for each item. Results come in the items' order."""

    @abstractmethod
    def map_partitions(
        self, work: Task[Item, Result], items: Sequence[Item], most_tasks: int | None = None
    ) -> list[Result]:
        """One task for each core, with a run of adjacent items that can share their set-up."""

    @abstractmethod
    def gang_size(self, wanted: int) -> int:
        """How many of so many tasks can run together. `NoGangError` unless that is two or more."""

    @abstractmethod
    def gang(self, work: Callable[[Gang], Result], tasks: int) -> list[Result]:
        """Tasks that run together, with results by rank. If one fails, all of them start again."""

    @abstractmethod
    def threads(self, tasks: int) -> int:
        """How many threads each of so many tasks may use."""

    @abstractmethod
    def on_spark(self) -> SparkExecutor:
        """For what only Spark can do: MLlib, and reading catalogs and databases."""

    def reduce(
        self,
        work: Callable[[Item], Iterable[Result]],
        merge: Callable[[Result, Result], Result],
        items: Sequence[Item],
        most_tasks: int | None = None,
    ) -> Result:
        """Each task merges its own results, in order, so the driver gets few of them."""

        def merged(own: Iterable[Item]) -> list[Result]:
            results = chain.from_iterable(map(work, own))
            first = next(results, None)
            return [] if first is None else [reduce(merge, results, first)]

        return reduce(merge, self.map_partitions(merged, items, most_tasks))

    def concurrently(self, job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Jobs on the driver that each use this executor, side by side."""
        return self.map(job, list(items))

    def warm_up(self) -> None:  # noqa: B027
        """Begin whatever is slow to start, in the background."""

    def check_storage(self, scratch: UPath) -> None:  # noqa: B027
        """Stop unless the tasks and the driver see each other's files in this new folder."""
