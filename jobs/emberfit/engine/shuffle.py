"""Regrouping Arrow rows through Spark's shuffle.

Rows travel as Arrow blocks, so the JVM moves bytes and never decodes a value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.engine.tasks import Item, Result, gather, map_to_frame

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_BLOCKS = pa.schema({"bucket": pa.int32(), "block": pa.binary()})


def shuffle(
    spark: SparkSession | None,
    items: Sequence[Item],
    read: Callable[[Item], Iterable[tuple[pa.Table, np.ndarray]]],
    finish: Callable[[int, pa.Table], Result],
    buckets: int,
) -> list[Result]:
    """`read` gives rows with a hash for each; `finish` gets each bucket's rows, in any order.

    A column that only some items have is null in the others' rows.
    """

    def scatter(item: Item) -> Iterator[pa.RecordBatch]:
        for table, hashes in read(item):
            yield _blocks(table, hashes % buckets)

    def collect(batches: Iterable[pa.RecordBatch]) -> list[Result]:
        rows = [row for batch in batches for row in zip(*batch.columns, strict=True)]
        if not rows:
            return []
        tables = [pa.ipc.open_stream(block.as_buffer()).read_all() for _, block in rows]
        return [finish(rows[0][0].as_py(), pa.concat_tables(tables, promote_options="permissive"))]

    if spark is None:
        sent = pa.Table.from_batches(chain.from_iterable(map(scatter, items)), _BLOCKS)
        own = (sent.filter(pc.field("bucket") == at).to_batches() for at in range(buckets))
        return list(chain.from_iterable(map(collect, own)))

    blocks = map_to_frame(spark, scatter, items, "bucket int, block binary")
    by_bucket = gather(blocks.repartitionById(buckets, "bucket"), collect)
    return [result for results in by_bucket for result in results]


def _blocks(table: pa.Table, bucket: np.ndarray) -> pa.RecordBatch:
    order = np.argsort(bucket)
    buckets, starts, sizes = np.unique(bucket[order], return_index=True, return_counts=True)
    pieces = map(table.take(order).slice, starts, sizes)
    blocks = pa.array(map(_serialised, pieces), pa.binary())
    return pa.record_batch([buckets, blocks], _BLOCKS)


def _serialised(table: pa.Table) -> bytes:
    """Not a memoryview: Arrow never releases one that it has built an array from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
