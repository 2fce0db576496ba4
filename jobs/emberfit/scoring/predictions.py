"""Writing the predictions of a scoring run beside the input's own cells, and summing them up."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from heapq import nsmallest
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import ROW
from emberfit.dataset.partitions import partition_path, partition_writer, read_row_groups
from emberfit.ingest.cells.column import ARROW_TYPES, Cells, ColumnFormat
from emberfit.ingest.cells.masks import Mask
from emberfit.scoring.export import csv_rows
from emberfit.scoring.log import Logged
from emberfit.scoring.names import output_names
from emberfit.storage.files import whole_file

EXAMPLES = 10

Scorer = Callable[[pa.Table], tuple[Mask, pa.Table]]
"""From typed rows to those that are wanted, and their estimates."""


@dataclass(frozen=True)
class Totals:
    rows: int = 0
    unscored: int = 0
    warned: int = 0
    prediction_sum: float = 0
    width_sum: float = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    """The first few of each, with their places in the input."""
    logged: int = 0

    @classmethod
    def of(cls, places: pa.ChunkedArray, estimates: pa.Table) -> Self:
        widths = pc.subtract(estimates["upper"], estimates["lower"])
        total, width = (pc.sum(v, min_count=0).as_py() for v in (estimates["prediction"], widths))
        reasons = estimates["problem"], estimates["warning"]
        unscored, warned = (len(own) - own.null_count for own in reasons)
        problems, warnings = (_examples(places, own) for own in reasons)
        return cls(len(estimates), unscored, warned, total, width, problems, warnings)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.unscored + other.unscored,
            self.warned + other.warned,
            self.prediction_sum + other.prediction_sum,
            self.width_sum + other.width_sum,
            nsmallest(EXAMPLES, self.problems + other.problems),
            nsmallest(EXAMPLES, self.warnings + other.warnings),
            self.logged + other.logged,
        )


def _examples(places: pa.ChunkedArray, reasons: pa.ChunkedArray) -> list[tuple[int, str]]:
    first = pa.table({"place": places, "reason": reasons}).drop_null()[:EXAMPLES]
    return [(row["place"], row["reason"]) for row in first.to_pylist()]


@dataclass(frozen=True)
class Predictions:
    """The input's own columns, then the estimates. Its methods run in the executors."""

    partitions: list[tuple[str, str]]
    """Each ingested partition, and the copy of it that holds the cells as they came."""
    original: pa.Schema
    formats: Mapping[str, ColumnFormat]
    """How each column of text is typed with no loss."""
    added: pa.Schema
    """The estimates, and any effects."""
    folder: UPath
    csv: UPath | None
    """Where each partition's rows also go as CSV."""
    log: Logged | None = None

    @property
    def schema(self) -> pa.Schema:
        names = output_names(self.original.names, self.added.names)
        return pa.schema([*zip(names, map(self._type, self.original), strict=True), *self.added])

    def write(self, number: int, score: Scorer) -> Totals:
        found, schema, path = Totals(), self.schema, partition_path(self.folder, number)
        logged = []
        with ExitStack() as files:
            writer = files.enter_context(partition_writer(path, schema))
            text = self.csv and files.enter_context(whole_file(self.csv / f"{number:07}.csv"))
            for typed, original in zip(*map(read_row_groups, self.partitions[number]), strict=True):
                wanted, estimates = score(typed)
                if not wanted.all():
                    typed, original = typed.filter(wanted), original.filter(wanted)
                own = [self._lossless(name, original, typed) for name in original.column_names]
                writer.write_table(pa.table(own + estimates.columns, schema))
                if text:
                    text.write(csv_rows(original.columns + estimates.columns, schema))
                found += Totals.of(typed[ROW], estimates)
                if self.log:
                    logged.append(self.log.rows(typed, estimates))
        return replace(found, logged=self.log.write(number, logged)) if self.log else found

    def _type(self, own: pa.Field) -> pa.DataType:
        is_text = own.type == pa.string() and own.name in self.formats
        return ARROW_TYPES[self.formats[own.name].type] if is_text else own.type

    def _lossless(self, name: str, original: pa.Table, typed: pa.Table) -> pa.ChunkedArray:
        cells, kind = original[name], self._type(original.schema.field(name))
        if cells.type == kind:
            return cells
        if typed[name].type == kind and typed[name].null_count == cells.null_count:
            return typed[name]  # ingest has done the work, and blanked no code
        return Cells(cells.combine_chunks()).convert(self.formats[name])[0]
