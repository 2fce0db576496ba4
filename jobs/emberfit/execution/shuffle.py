"""Regrouping Arrow rows into buckets, through files that every task can read.

A task sorts a block of rows by bucket and spills it as one file, of which each bucket's task reads
its own range. With many buckets those ranges would be tiny, and their number would grow with the
square of the input. So a block is cut at most FAN_OUT ways, and a further round refines the cuts:
one round serves 512M values, and two 65 billion.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.execution.executor import Executor, Item, Result
from emberfit.storage.files import remove

FAN_OUT = 128
BLOCK_BYTES = 32 << 20
_BUCKET = "__bucket"


class _Range(NamedTuple):
    file: str
    start: int
    end: int


def shuffle(
    executor: Executor,
    items: Sequence[Item],
    read: Callable[[Item], Iterable[tuple[pa.Table, np.ndarray]]],
    finish: Callable[[int, pa.Table], Result],
    buckets: int,
    folder: UPath,
) -> list[Result]:
    """`read` gives rows with a hash for each; `finish` gets each bucket's rows, in any order.

    A column that only some items have is null in the others' rows. The spills lie in `folder`.
    """
    if buckets == 1:
        return executor.map(lambda _: finish(0, _joined(t for i in items for t, _ in read(i))), [0])

    def first_blocks(item: Item) -> Iterator[pa.Table]:
        for table, hashes in read(item):
            yield table.append_column(_BUCKET, pa.array((hashes % buckets).astype(np.int32)))

    scratch, width = folder / f"_shuffle-{uuid4().hex[:8]}", 1
    while width * FAN_OUT < buckets:
        width *= FAN_OUT
    scratch.mkdir(parents=True)
    groups = _scatter(executor, items, first_blocks, width, scratch)
    while width > 1:
        width //= FAN_OUT
        blocks = [block for ranges in groups.values() for block in _in_blocks(ranges)]
        groups = _scatter(executor, blocks, lambda own: [_fetch(own, scratch)], width, scratch)
    results = executor.map(
        lambda group: finish(group[0], _fetch(group[1], scratch)), sorted(groups.items())
    )
    remove(scratch)
    return results


def _scatter(
    executor: Executor,
    items: Sequence[Item],
    read: Callable[[Item], Iterable[pa.Table]],
    width: int,
    scratch: UPath,
) -> dict[int, list[_Range]]:
    """One round: where the rows of each run of `width` buckets now lie."""

    def spill_all(own: Iterable[Item]) -> Iterator[tuple[int, _Range]]:
        for item in own:
            for table in filter(len, read(item)):
                yield from _spill(table, width, scratch)

    groups = defaultdict(list)
    for group, found in executor.map_partitions(spill_all, items):
        groups[group].append(found)
    return groups


def _spill(table: pa.Table, width: int, scratch: UPath) -> Iterator[tuple[int, _Range]]:
    groups, name = table[_BUCKET].to_numpy() // width, uuid4().hex
    order = np.argsort((groups % FAN_OUT).astype(np.uint8), kind="stable")  # a radix sort
    table, groups = (table if width > 1 else table.drop_columns(_BUCKET)).take(order), groups[order]
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    with (scratch / name).open("wb") as file:
        for start, rows in zip(starts, np.diff(starts, append=len(groups)), strict=True):
            sink, position = pa.BufferOutputStream(), file.tell()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table.slice(start, rows))
            file.write(sink.getvalue())
            yield int(groups[start]), _Range(name, position, file.tell())


def _in_blocks(ranges: list[_Range]) -> Iterator[list[_Range]]:
    sizes = np.cumsum([own.end - own.start for own in ranges])
    starts = np.flatnonzero(np.diff(sizes // BLOCK_BYTES, prepend=-1))
    return (ranges[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


def _fetch(ranges: list[_Range], scratch: UPath) -> pa.Table:
    read, root = scratch.fs.cat_file, scratch.path
    streams = (read(f"{root}/{file}", start=start, end=end) for file, start, end in ranges)
    return _joined(pa.ipc.open_stream(stream).read_all() for stream in streams)


def _joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
