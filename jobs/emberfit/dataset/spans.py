"""When each unit was first and last read, and whether a test file goes on from there."""

from collections.abc import Callable, Iterator

import pandas as pd
import pyarrow as pa

from emberfit.dataset.partitions import numbers, read_blocks
from emberfit.execution.executor import Executor


def unit_spans(
    executor: Executor,
    partitions: list[str],
    unit: str,
    time: str,
    read: Callable[[str], Iterator[pa.Table]] | None = None,
) -> pd.DataFrame:
    """The `min`, `max` and `count` of each unit's times as numbers, by the unit as text."""

    def spans(partition: str) -> Iterator[pd.DataFrame]:
        for table in read(partition) if read else read_blocks(partition, [unit, time]):
            times = pd.Series(numbers(table[time]), table[unit].cast(pa.string()).to_numpy())
            yield times.groupby(level=0).agg(["min", "max", "count"])

    def merge(*both: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(both).groupby(level=0).agg({"min": "min", "max": "max", "count": "sum"})

    return executor.reduce(spans, merge, partitions)


def continuations(
    executor: Executor, train: list[str], test: list[str], unit: str, time: str
) -> dict[str, float]:
    """The first test time of each unit that both have. Empty if the times of any such unit
    overlap: the test file then numbers other units from 1 again."""
    earlier, later = (unit_spans(executor, own, unit, time) for own in (train, test))
    ends, starts = earlier["max"].align(later["min"], "inner")
    return starts.to_dict() if (starts > ends).all() else {}
