"""The one way to take a share of the rows. Every n-th row could fall in step with weeks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from emberfit.dataset.hashing import mix, uniform
from emberfit.dataset.partitions import read_blocks


def in_sample(keys: np.ndarray, share: float) -> np.ndarray | slice:
    """Each key with this chance. Rows with equal keys are taken or left together."""
    return slice(None) if share >= 1 else np.flatnonzero(uniform(keys, -1) < share)


def row_numbers(rows: int, seed: int) -> np.ndarray:
    """Keys under which each row is drawn on its own."""
    return np.arange(rows) + mix(np.array([seed]), 0)


def sampled_blocks(
    partition: str, columns: list[str], share: float, seed: int
) -> Iterator[pa.Table]:
    """The same rows whichever columns are read."""
    before = 0
    for table in read_blocks(partition, columns):
        rows = in_sample(before + row_numbers(len(table), seed), share)
        before += len(table)
        yield table if isinstance(rows, slice) else table.take(rows)
