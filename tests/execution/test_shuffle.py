import numpy as np
import pyarrow as pa

from emberfit.execution.shuffle import _blocks, shuffle


def test_each_bucket_gets_its_rows_from_every_item(spark):
    def read(start):
        values = np.arange(start, start + 10)
        return [(pa.table({"x": values}), values)]

    found = shuffle(
        spark, [-10, 0, 10], read, lambda at, rows: (at, sorted(rows["x"].to_pylist())), 4
    )
    assert dict(found) == {at: [x for x in range(-10, 20) if x % 4 == at] for at in range(4)}


def test_blocks_that_were_sent_are_freed():
    values = np.arange(1_000_000)
    before = pa.total_allocated_bytes()
    _blocks(pa.table({"x": values}), values % 4)
    assert pa.total_allocated_bytes() - before < values.nbytes / 2
