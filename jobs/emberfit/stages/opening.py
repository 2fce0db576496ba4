"""Opening an estimate's rows: those that ingest published, or Parquet where it lies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql.pandas.types import from_arrow_schema
from upath import UPath

from emberfit.errors import DataError, InputChangedError, did_you_mean
from emberfit.execution.spark.expressions import column
from emberfit.execution.spark.paths import read_parquet, spark_path
from emberfit.ingest.locations import File, list_files
from emberfit.ingest.result import IngestResult
from emberfit.ingest.watch import watching
from emberfit.kernels.codes import refuse_undeclared_codes
from emberfit.kernels.source import Source
from emberfit.spec.data import ColumnType, Data
from emberfit.spec.kernels import KernelSpec
from emberfit.workspace import GLOB

if TYPE_CHECKING:
    from emberfit.runs.run import Run


@contextmanager
def open_source(run: Run, spec: KernelSpec) -> Iterator[Source]:
    """Make every pass inside the block, whose end checks that they all read the same files."""
    if run.finished("ingest"):
        types = {name: profile.type for name, profile in run.read(IngestResult).profiles.items()}
        yield Source(
            read_parquet(run.executor.on_spark().session, run.folder / "ingest" / "train"), types
        )
        return
    with watching() as watch:
        files = list_files(spec.data.train)
        watch.add(spec.data.train, files)
        if (stored := parquet_in_place(spec)) is None:  # it could be, when ingest was skipped
            raise InputChangedError.of(spec.data.train)
        source = _read_in_place(run, spec, files, stored)
        stored_as = {name: field.name for name, field in stored.items()}
        refuse_undeclared_codes(source, spec, files, stored_as)
        yield source


def parquet_in_place(spec: KernelSpec) -> dict[str, pa.Field] | None:
    """How each named column is stored, if the input needs no ingest and no checks.

    That is a local Parquet file, or a folder of them with one schema, and no setting on how to
    read it.
    """
    path = Path(spec.data.train)
    if spec.data != Data(train=spec.data.train) or spec.checks != type(spec.checks)():
        return None
    if not path.is_absolute() or GLOB.search(str(path)):
        return None
    files = list_files(spec.data.train)  # refuses a Delta table, whose files hold deleted rows
    if not _is_one_table(files) or any(GLOB.search(file.relative) for file in files):
        return None
    try:
        parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")  # as Spark reads them
        dataset = ds.dataset(path, format=parquet, partitioning="hive")
        schemas = {part.physical_schema.remove_metadata() for part in dataset.get_fragments()}
    except (OSError, pa.ArrowException):  # ingest reads it, or says what is wrong with it
        return None
    if len(schemas) != 1:
        return None
    stored = {name: _find(name, dataset.schema, path) for name in spec.named_columns()}
    types = {name: _column_type(field.type) for name, field in stored.items()}
    is_numeric = all(types[name] != "text" for name in spec.numeric_columns())
    return stored if is_numeric and all(types.values()) else None


def _read_in_place(
    run: Run, spec: KernelSpec, files: list[File], stored: dict[str, pa.Field]
) -> Source:
    types = {name: _column_type(field.type) or "text" for name, field in stored.items()}
    on_sail = run.workspace.spark == "sail"
    # A JVM reads nanosecond timestamps only as integers.
    nanoseconds = {name for name in stored if not on_sail and _in_nanoseconds(stored[name].type)}
    as_read = {
        field.name: pa.int64() if name in nanoseconds else _as_spark_reads(field.type)
        for name, field in stored.items()
    }
    schema = from_arrow_schema(pa.schema(as_read), prefer_timestamp_ntz=True)
    if on_sail:  # which converts no type as it reads
        frame = run.executor.on_spark().session.read.parquet(spec.data.train)
    else:  # given the schema, it runs no job to find one, and ignores columns it cannot read
        reader = run.executor.on_spark().session.read.schema(schema)
        if files[0].partition:
            reader = reader.option("basePath", spark_path(UPath(spec.data.train)))
        frame = reader.parquet(*(spark_path(file.path) for file in files))  # and no newer ones
    named = (
        column(field.name).try_cast(schema[field.name].dataType).alias(name)
        for name, field in stored.items()
    )
    return Source(frame.select(*named), types, frozenset(nanoseconds))


def _is_one_table(files: list[File]) -> bool:
    """Whether Spark would read them all: it passes over folders that are not named key=value."""
    layouts = {
        tuple(folder.partition("=")[:2] for folder in file.relative.split("/")[:-1])
        for file in files
    }
    return len(layouts) == 1 and all(equals for _, equals in layouts.pop())


def _find(name: str, schema: pa.Schema, path: Path) -> pa.Field:
    alike = [field for field in schema if field.name.casefold() == name.casefold()]
    if not alike:
        raise DataError(f"{path} has no column {name!r}. {did_you_mean(name, schema.names)}")
    if len(alike) > 1:
        names = " and ".join(repr(field.name) for field in alike)
        raise DataError(f"{path}: Spark cannot tell the columns {names} apart. Rename one.")
    return alike[0]


def _column_type(stored: pa.DataType) -> ColumnType | None:
    is_a = pa.types
    tests: dict[ColumnType, bool] = {
        "integer": is_a.is_integer(stored),
        "number": stored in (pa.float32(), pa.float64()) or is_a.is_decimal128(stored),
        "boolean": is_a.is_boolean(stored),
        "date": is_a.is_date32(stored),
        "timestamp": is_a.is_timestamp(stored),
        "text": stored in (pa.string(), pa.large_string()),
    }
    if is_a.is_dictionary(stored):
        return _column_type(stored.value_type)
    return next((kind for kind, holds in tests.items() if holds), None)


def _in_nanoseconds(stored: pa.DataType) -> bool:
    return pa.types.is_timestamp(stored) and stored.unit == "ns"


def _as_spark_reads(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(stored):
        return _as_spark_reads(stored.value_type)
    if stored == pa.uint64():
        return pa.decimal128(20, 0)
    return pa.int64() if pa.types.is_unsigned_integer(stored) else stored
