"""Predictions as the one file that the user asked for, in the input's order."""

from collections.abc import Iterator
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from upath import UPath

from emberfit.engine.paths import spark_path
from emberfit.errors import UserError
from emberfit.runs.files import move, remove
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables.columns import LIFE, ROW

_FORMULA = r"^([=@\t\r]|[+-].*[^\d.,])"
"""Text that a spreadsheet would run. A signed number is harmless."""


def destination(spec: ScoringSpec, run_id: str) -> UPath | None:
    """Where the predictions go, once it is clear that they would harm no input there."""
    if not spec.out:
        return None
    path = UPath(spec.out.replace("{run}", run_id))
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file for the predictions, such as out.csv.")
    for source in filter(None, (spec.data.train, spec.history)):
        if source in map(str, (path, *path.parents)) or path.match(source):
            raise UserError(f"{path} would be part of the input, {source}. Write it elsewhere.")
    return path


def export(predictions: DataFrame, path: UPath, scratch: UPath) -> None:
    """Spark sorts the rows into `scratch`; they are then streamed, a batch at a time."""
    predictions.orderBy(ROW).drop(ROW, LIFE).write.parquet(spark_path(scratch))
    parts = sorted((part for part in scratch.iterdir() if part.suffix == ".parquet"), key=str)
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(parts, draft, as_csv=path.suffix.lower() == ".csv")
        move(draft, path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}") from None
    finally:
        remove(draft)
        remove(scratch)


def _write(parts: list[UPath], path: UPath, as_csv: bool) -> None:
    with parts[0].open("rb") as first:
        schema = pq.read_schema(first).remove_metadata()
    writer = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
    prepare = _kept_as_text if as_csv else lambda table: table
    with path.open("wb") as file, writer(file, prepare(schema.empty_table()).schema) as sink:
        for table in _tables(parts):
            sink.write_table(prepare(table))


def _tables(parts: list[UPath]) -> Iterator[pa.Table]:
    for part in parts:
        with part.open("rb") as file:
            yield from map(pa.table, pq.ParquetFile(file).iter_batches())


def _kept_as_text(table: pa.Table) -> pa.Table:
    def quoted(cells: pa.Array) -> pa.Array:
        is_text = pa.types.is_string(cells.type)
        return pc.replace_substring_regex(cells, _FORMULA, r"'\1") if is_text else cells

    names = quoted(pa.array(table.column_names)).to_pylist()
    return pa.table([quoted(cells) for cells in table.columns], names)
