"""Python functions as Spark tasks, through the DataFrame API alone, so also over Connect.

The executors do the work and return small results. Pickle carries those to the driver and is
never stored. With no session the work is done here, for input too small to be worth a Spark.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from emberfit.errors import UserError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

Item = TypeVar("Item")
Result = TypeVar("Result")

_DRIVER_THREADS = 3


def map_items(
    spark: SparkSession | None, work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """One task per item; results come in the items' order."""
    if spark is None:
        return list(map(work, items))
    return gather(_positions(spark, items, len(items)), lambda own: work(items[_values(own)[0]]))


def map_shares(
    spark: SparkSession | None,
    work: Callable[[list[Item]], Iterable[Result]],
    items: Sequence[Item],
    most_tasks: int | None = None,
) -> list[Result]:
    """One task per core, each with a run of adjacent items, so that it can share their set-up."""
    if spark is None:
        return list(work(list(items)))

    def share(batches: Iterable[pa.RecordBatch]) -> list[Result]:
        own = [items[position] for position in _values(batches)]
        return list(work(own)) if own else []

    positions = _positions(spark, items)
    shares = gather(positions.coalesce(most_tasks) if most_tasks else positions, share)
    return list(chain.from_iterable(shares))


def map_reduce(
    spark: SparkSession | None,
    work: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
) -> Result:
    """Each task merges its own results, so the driver gets few of them."""
    return flat_map_reduce(spark, lambda item: [work(item)], merge, items)


def flat_map_reduce(
    spark: SparkSession | None,
    work: Callable[[Item], Iterable[Result]],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
    most_tasks: int | None = None,
) -> Result:
    """As `map_reduce`, for items that give any number of results."""

    def merged(own: list[Item]) -> list[Result]:
        results = chain.from_iterable(map(work, own))
        first = next(results, None)
        return [] if first is None else [reduce(merge, results, first)]

    return reduce(merge, map_shares(spark, merged, items, most_tasks))


def map_to_frame(
    spark: SparkSession,
    work: Callable[[Item], Iterable[pa.RecordBatch]],
    items: Sequence[Item],
    schema: StructType | str,
) -> DataFrame:
    """A DataFrame with one partition per item."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for position in _values(batches):
            yield from work(items[position])

    return _positions(spark, items, len(items)).mapInArrow(task, schema)


def side_by_side(
    spark: SparkSession, work: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """On a few driver threads: while one plans its next job, the others keep the executors busy."""
    from pyspark.util import inheritable_thread_target

    with ThreadPoolExecutor(_DRIVER_THREADS) as pool:
        return list(pool.map(inheritable_thread_target(spark)(work), items))


def _positions(spark: SparkSession, items: Sequence[Any], tasks: int | None = None) -> DataFrame:
    return spark.range(0, len(items), 1, tasks)


def _values(batches: Iterable[pa.RecordBatch]) -> list[int]:
    return [value for batch in batches for value in batch.column(0).to_pylist()]


def gather(frame: DataFrame, work: Callable[[Iterable[pa.RecordBatch]], Result]) -> list[Result]:
    """What `work` returns for each of the frame's partitions."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        outcome: Result | UserError
        try:
            outcome = work(batches)
        except UserError as error:  # as a value, so that Spark neither retries nor wraps it
            outcome = error
        yield pa.record_batch({"outcome": [pickle.dumps(outcome)]})

    rows = frame.mapInArrow(task, "outcome binary").collect()
    outcomes = [pickle.loads(row.outcome) for row in rows]
    for outcome in outcomes:
        if isinstance(outcome, UserError):
            raise outcome
    return outcomes
