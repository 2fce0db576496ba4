"""Where ingest's work runs: in Spark's tasks or, for an input too small to share out, here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from emberfit.engine.tasks import map_reduce

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Item = TypeVar("Item")
Result = TypeVar("Result")

Engine = Callable[[], "SparkSession"]
"""Called only when Spark is needed, since starting it takes longer than reading a small file."""


def reduce_on(
    engine: Engine | None,
    work: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
) -> Result:
    """Merge the items' results in order. With no engine, the work is done in this process."""
    return map_reduce(engine() if engine else None, work, merge, items)
