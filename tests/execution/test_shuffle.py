import numpy as np
import pyarrow as pa
import pytest
from upath import UPath

from emberfit.errors import DataError
from emberfit.execution import shuffle as module
from emberfit.execution.local import LocalExecutor
from emberfit.execution.shuffle import shuffle


def read(start):
    values = np.arange(start, start + 1000)
    return [(pa.table({"x": values}), values), (pa.table({"x": values[:0]}), values[:0])]


@pytest.mark.parametrize("buckets", [1, 4, 11, 40])
def test_each_bucket_gets_its_rows_in_any_number_of_rounds(
    executor, tmp_path, monkeypatch, buckets
):
    if isinstance(executor, LocalExecutor):
        monkeypatch.setattr(module, "FAN_OUT", 4)
        monkeypatch.setattr(module, "BLOCK_BYTES", 3000)

    def finish(bucket, rows):
        return bucket, sorted(rows["x"].to_pylist())

    def rows(start):  # Spark's workers cannot import this module
        return [(pa.table({"x": (values := np.arange(start, start + 1000))}), values)]

    found = shuffle(executor, [-1000, 0, 1000], rows, finish, buckets, UPath(tmp_path))
    assert found == [
        (at, [x for x in range(-1000, 2000) if x % buckets == at]) for at in range(buckets)
    ]
    assert not list(tmp_path.glob("_shuffle*"))


def test_the_bytes_grow_with_the_input_and_not_with_its_square(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "FAN_OUT", 16)
    monkeypatch.setattr(module, "BLOCK_BYTES", 12_000)
    monkeypatch.setattr(module, "remove", lambda folder: None)

    def spilled(blocks):
        folder, starts = UPath(tmp_path / str(blocks)), range(0, 1000 * blocks, 1000)
        shuffle(LocalExecutor(workspace), starts, read, lambda *_: None, blocks, folder)
        return sum(file.stat().st_size for file in folder.glob("*/*"))

    assert spilled(256) < 1.6 * 4 * spilled(64)


def test_a_users_error_comes_out_of_a_task_as_itself(executor):
    def work(item):
        if item == 3:
            raise DataError("the third")

    with pytest.raises(DataError, match="the third"):
        executor.map(work, range(6))
