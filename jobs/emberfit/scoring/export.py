"""Predictions as the one file that the user asked for, in the input's order."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from upath import UPath

from emberfit.engine.shuffle import shuffle
from emberfit.errors import UserError
from emberfit.runs.files import whole_file
from emberfit.spec.scoring import ScoringSpec
from emberfit.tables.columns import LIFE, ROW
from emberfit.tables.parts import (
    PART_VALUES,
    part_path,
    part_writer,
    read_blocks,
    read_schema,
    sample_rows,
    write_part,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SAMPLE_PER_PART = 100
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


def in_input_order(
    spark: SparkSession | None, parts: list[str], rows: int, folder: UPath
) -> list[str]:
    """Sorted copies of the parts. Each holds a range of the input, found from a sample."""
    count = ceil(rows * len(read_schema(parts[0])) / PART_VALUES)
    sample = sample_rows(spark, parts, [ROW], _SAMPLE_PER_PART * count / rows, seed=0)
    starts = np.sort(sample[ROW])[_SAMPLE_PER_PART::_SAMPLE_PER_PART]

    def read(part: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
        return ((table, np.searchsorted(starts, table[ROW])) for table in read_blocks(part))

    def write(number: int, table: pa.Table) -> str:
        return write_part(part_path(folder, number), table.sort_by(ROW))

    return sorted(shuffle(spark, parts, read, write, len(starts) + 1))


def export(parts: list[str], path: UPath) -> None:
    """Streamed through this process, a block at a time."""
    schema = pa.schema(field for field in read_schema(parts[0]) if field.name not in (ROW, LIFE))
    blocks = chain.from_iterable(map(read_blocks, parts))
    write = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, schema, (table.select(schema.names) for table in blocks))
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}") from None


def _write_parquet(path: UPath, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    with part_writer(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _write_csv(path: UPath, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    header = _kept_as_text(schema.empty_table()).schema
    with whole_file(path) as file, pyarrow.csv.CSVWriter(file, header) as writer:
        for table in tables:
            writer.write_table(_kept_as_text(table))


def _kept_as_text(table: pa.Table) -> pa.Table:
    def quoted(cells: pa.Array) -> pa.Array:
        is_text = pa.types.is_string(cells.type)
        return pc.replace_substring_regex(cells, _FORMULA, r"'\1") if is_text else cells

    names = quoted(pa.array(table.column_names)).to_pylist()
    return pa.table([quoted(cells) for cells in table.columns], names)
