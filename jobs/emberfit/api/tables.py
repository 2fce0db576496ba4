"""The caller's tables: as files for a run, and given back in their own kind."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import PARTITION_VALUES, partition_path, partition_writer
from emberfit.errors import DataError, UserError
from emberfit.execution.executor import Executor
from emberfit.ingest.in_memory import as_arrow
from emberfit.scoring.names import output_names
from emberfit.storage.files import as_path, remove
from emberfit.workspace import Workspace

Rows = Any
"""A location, or a pandas, Polars, Arrow or Spark table."""
_TIMESTAMPS = "spark.sql.parquet.outputTimestampType"


def kind_of(rows: Rows) -> str:
    """Told by its class's package, so that none has to be imported."""
    if isinstance(rows, str | PathLike | UPath):
        return "location"
    packages = {base.__module__.partition(".")[0] for base in type(rows).__mro__}
    known = packages & {"pandas", "polars", "pyarrow", "pyspark"}
    if not (known and hasattr(type(rows), "columns")):
        raise UserError(
            f"Rows are a path, or a pandas, Polars, Arrow or Spark table, not {type(rows)}."
        )
    return known.pop()


@contextmanager
def located(workspace: Workspace, rows: Rows) -> Iterator[tuple[str, Executor | None]]:
    """Where a run can read the rows, and the executor of their own Spark if they have one."""
    if kind_of(rows) == "location":
        yield str(rows), None
        return
    scratch = as_path(workspace.runs) / "_tables" / uuid4().hex
    folder = scratch / "table"
    try:
        yield str(folder), _write(workspace, rows, folder)
    except DataError as error:
        message = str(error).replace(str(partition_path(folder, 0)), str(folder))
        raise type(error)(message.replace(str(folder), "The table")) from None
    finally:
        remove(scratch)


def to_pandas(rows: Rows) -> pd.DataFrame:
    """With no loss: an integer column that has gaps stays one."""
    if kind_of(rows) == "pandas":
        return _with_index(rows)
    return _to_arrow(rows).to_pandas(types_mapper=pd.ArrowDtype)


def with_columns(rows: Rows, added: pa.Table) -> Rows:
    """The rows, in their own kind of table, and then the added columns."""
    kind = kind_of(rows)
    if kind == "pandas":
        own = rows.rename(columns=_renamed(rows.columns, added))
        return pd.concat([own, added.to_pandas().set_axis(rows.index)], axis=1)
    if kind == "polars":
        import polars

        own = rows.rename(_renamed(rows.collect_schema(), added))
        return own.with_columns(polars.DataFrame(added).get_columns())
    names = [*output_names(rows.column_names, added.column_names), *added.column_names]
    return pa.table([*rows.columns, *added.columns], names)


def _renamed(labels: Iterable[object], added: pa.Table) -> dict[str, str]:
    """The caller's column names that must make way for added ones, with their new names."""
    names = [label for label in labels if isinstance(label, str)]
    pairs = zip(names, output_names(names, added.column_names), strict=True)
    return {old: new for old, new in pairs if old != new}


def _write(workspace: Workspace, rows: Rows, folder: UPath) -> Executor | None:
    if kind_of(rows) == "pyspark":
        return _write_on_spark(workspace, rows, folder)
    table = _to_arrow(rows)
    with partition_writer(partition_path(folder, 0), table.schema) as writer:
        writer.write_table(table, PARTITION_VALUES // max(table.num_columns, 1))
    return None


def _write_on_spark(workspace: Workspace, rows: Rows, folder: UPath) -> Executor:
    from emberfit.dataset.frames import write_frame
    from emberfit.execution.spark.executor import SparkExecutor

    executor, conf = SparkExecutor(workspace, rows.sparkSession), rows.sparkSession.conf
    executor.check_storage(folder.with_name("probe"))
    before = conf.get(_TIMESTAMPS)
    conf.set(_TIMESTAMPS, "TIMESTAMP_MICROS")  # Spark's default does not say that they are instants
    try:
        write_frame(rows, folder)
    finally:
        conf.set(_TIMESTAMPS, before)
    return executor


def _to_arrow(rows: Rows) -> pa.Table:
    kind = kind_of(rows)
    if kind == "pandas":
        frame = _with_index(rows)
        return pa.table([as_arrow(own) for _, own in frame.items()], list(map(str, frame.columns)))
    return rows.lazy().collect().to_arrow() if kind == "polars" else pa.table(rows)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name, or of times, is a column. Row numbers are not."""
    names = [name for name in frame.index.names if name is not None]
    is_data = names or isinstance(frame.index, pd.DatetimeIndex)
    return frame.reset_index() if is_data and not set(names) & set(frame.columns) else frame
