"""Opening an estimate's rows: those that ingest published, or Parquet where it lies."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.types import is_temporal

from emberfit.dataset.columns import folded
from emberfit.dataset.partitions import parquet_reader
from emberfit.errors import DataError, InputChangedError
from emberfit.execution.executor import Executor
from emberfit.ingest.changes import Watch
from emberfit.ingest.diagnostics import undeclared_codes
from emberfit.ingest.locations import File, list_files
from emberfit.ingest.profile import USUAL_CODES, Statistics
from emberfit.ingest.rules import Rules
from emberfit.kernels.table import ColumnRange, InputTable, RowGroups, floats
from emberfit.runs.run import Run
from emberfit.spec.data import Data
from emberfit.spec.kernels import KernelSpec
from emberfit.spec.pipeline import Checks


class InPlace(NamedTuple):
    items: list[RowGroups]
    fields: dict[str, pa.Field]
    """How each named column is stored."""
    ranges: dict[str, list[ColumnRange | None]]
    """Of each stored column of numbers in each row group, where its footer records it."""

    def table(self, spec: KernelSpec, executor: Executor) -> InputTable:
        times = {name for name, field in self.fields.items() if is_temporal(field.type)}
        stored_as = {name: field.name for name, field in self.fields.items()}
        ranges = {}
        for name, stored in stored_as.items():
            if (own := self.ranges.get(stored)) and None not in own:
                low, high, present, missing = zip(*filter(None, own), strict=True)
                ranges[name] = ColumnRange(min(low), max(high), sum(present), sum(missing))
        return InputTable(spec, executor, self.items, stored_as, times, ranges)

    def may_hold_codes(self, name: str) -> bool:
        """Whether its least or greatest value in some row group is a code, or is not recorded."""
        ranges = self.ranges.get((field := self.fields[name]).name, [None])
        is_clear = all(own and not USUAL_CODES & {own.low, own.high} for own in ranges)
        return not (is_clear or is_temporal(field.type))


@contextmanager
def open_table(run: Run, spec: KernelSpec) -> Iterator[InputTable]:
    """Make every pass inside the block, whose end checks that they all read the same files."""
    if run.finished("ingest"):
        yield _ingested(run, spec)
        return
    with Watch() as watch:
        files = list_files(spec.data.train)
        watch.add(spec.data.train, files)
        if not (found := parquet_in_place(spec, files)):  # it could be, when ingest was skipped
            raise InputChangedError.of(spec.data.train)
        table = found.table(spec, run.executor)
        if names := sorted(filter(found.may_hold_codes, spec.numeric_columns())):
            _refuse_undeclared_codes(table, names)
        yield table


def parquet_in_place(spec: KernelSpec, files: list[File] | None = None) -> InPlace | None:
    """None unless it is local Parquet with one schema, and no key says how to read or check it."""
    is_plain = spec.data == Data(train=spec.data.train) and spec.checks == Checks()
    if not (is_plain and Path(spec.data.train).is_absolute()):
        return None
    files = files or list_files(spec.data.train)
    if len({tuple(file.partition) for file in files}) > 1:
        return None
    folders = pa.table({key: _partition_values(files, key) for key in files[0].partition})
    named = {folded(name) for name in spec.named_columns()}
    items, schemas, ranges = [], set(), defaultdict(list)
    for at, file in enumerate(files):
        try:
            with file.path.open("rb") as stream:
                parquet = parquet_reader(stream)
                footer, schema = parquet.metadata, parquet.schema_arrow.remove_metadata()
        except (OSError, pa.ArrowException):  # ingest reads it, or says what is wrong with it
            return None
        schemas.add(schema)
        extra = [f for f in folders.schema if folded(f.name) not in map(folded, schema.names)]
        constants = {f.name: folders[f.name][at] for f in extra if folded(f.name) in named}
        items += [RowGroups(str(file.path), [i], constants) for i in range(footer.num_row_groups)]
        for name, found in _ranges(footer, schema, spec):
            ranges[name].append(found)
    fields = {}
    for name in spec.named_columns():
        alike = [field for field in (*schema, *extra) if folded(field.name) == folded(name)]
        if len(alike) != 1 or not _is_usable(alike[0].type, name in spec.numeric_columns()):
            return None
        fields[name] = alike[0]
    return InPlace(items, fields, ranges) if len(schemas) == 1 else None


def _ingested(run: Run, spec: KernelSpec) -> InputTable:
    types = {name: run.ingest.profiles[name].type for name in spec.named_columns()}
    for name in spec.numeric_columns():
        if types[name] == "text":
            raise DataError(
                f"Column {name!r} holds text, not numbers or dates. `emberfit inspect` shows how "
                f"it was read; if it is numeric, add --set data.types.{name}=number."
            )
    items = [RowGroups(path) for path in run.partitions("ingest", "train")]
    times = {name for name, kind in types.items() if kind in ("date", "timestamp")}
    return InputTable(spec, run.executor, items, {name: name for name in types}, times)


def _partition_values(files: list[File], key: str) -> pa.Array:
    values = pa.array([file.partition[key] or None for file in files], pa.string())
    is_whole = all(re.fullmatch(r"(-?[0-9]{1,18})?", file.partition[key]) for file in files)
    return values.cast(pa.int64()) if is_whole else values


def _is_usable(kind: pa.DataType, as_number: bool) -> bool:
    is_a = pa.types
    if (kind.value_type if is_a.is_dictionary(kind) else kind) in (pa.string(), pa.large_string()):
        return not as_number
    tests = is_a.is_integer, is_a.is_decimal, is_a.is_timestamp, is_a.is_date, is_a.is_boolean
    return kind in (pa.float32(), pa.float64()) or any(test(kind) for test in tests)


def _ranges(
    footer: pq.FileMetaData, schema: pa.Schema, spec: KernelSpec
) -> Iterator[tuple[str, ColumnRange | None]]:
    wanted = set(map(folded, spec.numeric_columns()))
    types = {
        f.name: f.type for f in schema if folded(f.name) in wanted and _is_usable(f.type, True)
    }
    for at, column in enumerate(footer.schema):
        for group in range(footer.num_row_groups if column.path in types else 0):
            known = footer.row_group(group).column(at).statistics
            if known and known.has_min_max and known.has_null_count:
                ends = known.min, known.max
                if is_temporal(kind := types[column.path]):
                    ends = tuple(floats(pa.chunked_array([ends], kind)))
                low, high = map(float, ends)
                yield column.path, ColumnRange(low, high, known.num_values, known.null_count)
            else:
                yield column.path, None


def _refuse_undeclared_codes(table: InputTable, names: list[str]) -> None:
    """As ingest would. The files' footers clear most columns, which then cost no pass."""

    def work(blocks: Iterator[pa.Table]) -> Iterator[dict[str, Statistics]]:
        for block in blocks:
            columns = {name: floats(block[name]) for name in names}
            yield {name: Statistics.of(pa.array(v[np.isfinite(v)])) for name, v in columns.items()}

    def merge(total: dict[str, Statistics], more: dict[str, Statistics]) -> dict[str, Statistics]:
        for name in total:
            total[name].add(more[name])
        return total

    found = table.reduce(work, merge) or {}
    for concern in undeclared_codes(Rules(table.spec), table.spec.data.train, found):
        raise DataError(concern)
