"""Parquet, with the many types of its writers brought down to a few."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from emberfit.dataset.columns import folded
from emberfit.dataset.partitions import parquet_reader
from emberfit.errors import DataError
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES, Block, Fragment, check_names
from emberfit.ingest.formats.request import ReadRequest
from emberfit.ingest.locations import File
from emberfit.ingest.window import Span

_CELL_BYTES, _WIDE = 8, 250
_BUFFER_BYTES = 256 << 10
"""For each column, so that a huge row group is not held in memory whole."""


@dataclass(frozen=True)
class ParquetFragment(Fragment):
    columns: tuple[str, ...]
    """Without those of lists, maps, structs or bytes."""
    schema: pa.Schema
    row_groups: tuple[int, ...] = ()

    def blocks(self, size: int) -> Iterator[Block]:
        names, seen = self.columns, 0
        # Each column of a block has a fixed cost, so a wide table's blocks are larger.
        rows = max(size // (_CELL_BYTES * min(len(names), _WIDE)), 100)
        with _opened(self.file) as parquet:
            batches = parquet.iter_batches(rows, self.row_groups, use_threads=False)
            for batch in batches if self.row_groups else [parquet.schema_arrow.empty_table()]:
                table = pa.table({name: simple(batch[name]) for name in names})
                lines = seen + 1 + np.arange(len(table))
                seen += len(table)
                yield Block(table, lines, seen, stored=pa.table(batch).select(self.schema.names))


def recognises(request: ReadRequest) -> bool:
    return request.file.is_parquet


def fragments(request: ReadRequest) -> list[ParquetFragment]:
    file, span = request.file, request.span
    with _opened(file) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
    schema = pa.schema(field for field in schema if not _is_row_index(field))
    check_names(file.name, schema.names)
    if not (columns := tuple(field.name for field in schema if _is_readable(field.type))):
        raise DataError(f"{file.name} has no column of numbers, dates or text.")
    unread = ", ".join(field.name for field in schema if not _is_readable(field.type))
    words = f"Parquet (nested or binary, so left out: {unread})" if unread else "Parquet"
    found, groups, weight = [], [], 0
    for index, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
        if group.num_rows and not (span and _is_outside(group, span)):
            groups.append(index)
            weight += max(group.total_byte_size, group.num_rows * len(schema) * _CELL_BYTES)
        if weight >= FRAGMENT_BYTES:
            found.append(ParquetFragment(file, weight, words, columns, schema, tuple(groups)))
            groups, weight = [], 0
    if groups or not found:
        found.append(ParquetFragment(file, weight, words, columns, schema, tuple(groups)))
    return found


@contextmanager
def _opened(file: File) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            # A remote file reads far ahead of each seek, so there a column is fetched in one go.
            yield parquet_reader(stream, 0 if file.path.protocol else _BUFFER_BYTES)
        except (pa.ArrowInvalid, OSError) as error:
            raise DataError(
                f"{file.name} is truncated or damaged, or is not Parquet. Copy it again. ({error})"
            ) from None


def _is_outside(group: pq.RowGroupMetaData, span: Span) -> bool:
    for index in range(group.num_columns):
        chunk = group.column(index)
        if folded(chunk.path_in_schema) == folded(span.column):
            limits = chunk.statistics
            return bool(limits and limits.has_min_max and span.misses(limits.min, limits.max))
    return False


def _is_row_index(field: pa.Field) -> bool:
    """The row numbers that pandas saves when a frame has been filtered."""
    return field.name.startswith("__index_level_") and types.is_integer(field.type)


def _is_readable(kind: pa.DataType) -> bool:
    if types.is_dictionary(kind):
        return _is_readable(kind.value_type)
    is_bytes = types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)
    is_opaque = types.is_fixed_size_binary(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (types.is_nested(kind) or is_bytes or is_opaque)


def simple(values: pa.Array) -> pa.Array:
    """In one of the few types that a column may have."""
    kind = values.type
    if types.is_dictionary(kind):
        return simple(values.cast(kind.value_type))
    if types.is_timestamp(kind):
        return values.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)
    if types.is_date(kind):
        return values.cast(pa.date32())
    if types.is_duration(kind):
        micros = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(micros.cast(pa.float64(), safe=False), 1e6)
    if types.is_decimal(kind) and kind.scale > 0:  # by way of text, for the nearest double
        return values.cast(pa.string()).cast(pa.float64())
    if types.is_floating(kind) or types.is_null(kind):
        return values.cast(pa.float64())
    if types.is_integer(kind) or types.is_decimal(kind):
        try:
            return values.cast(pa.int64())
        except pa.ArrowInvalid:  # ids too long for an integer
            return values.cast(pa.string())
    return values if types.is_boolean(kind) else values.cast(pa.string())
