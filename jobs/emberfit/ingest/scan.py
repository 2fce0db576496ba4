"""The one pass over the rows: convert them, set bad ones aside, write and profile the rest.

It also tallies every cell, so the formats that were decided from the head can be checked against
the whole input.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import PROBLEM, ROW, folded
from emberfit.dataset.partitions import partition_path, partition_writer, write_partition
from emberfit.ingest.cells.column import ARROW_TYPES, Cells, ColumnFormat, Tally
from emberfit.ingest.cells.masks import Mask, present
from emberfit.ingest.convert import TypedRows
from emberfit.ingest.formats.fragment import Block, Fragment
from emberfit.ingest.rules import Rules
from emberfit.ingest.window import Span
from emberfit.ingest.writing import Written, profiling_writer

BLOCK_BYTES = 16 << 20
EXAMPLES = 5
ORIGINAL = "original"
REJECTED = pa.schema(
    {"part": pa.string(), "file": pa.string(), "line": pa.int64()}
    | {"reason": pa.string(), "text": pa.string()}
)


@dataclass
class ScanResult:
    """What a scan of some pieces of one source found."""

    read: int = 0
    rejected: int = 0
    written: Written = field(default_factory=Written)
    tallies: dict[str, Tally] = field(default_factory=dict)
    faults: Counter[str | None] = field(default_factory=Counter)
    """Bad cells by column; under None, rows that have no proper cells."""
    lines: dict[int, int] = field(default_factory=dict)
    """Each fragment's length, by its number."""
    examples: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    lost_failures: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    """Rejected rows that must not be set aside, each with its fragment's number."""
    fragments_with_rejects: list[int] = field(default_factory=list)
    newest: date | None = None

    def add(self, other: Self) -> Self:
        self.read += other.read
        self.rejected += other.rejected
        self.written.add(other.written)
        add_tallies(self.tallies, other.tallies)
        self.faults.update(other.faults)
        self.lines |= other.lines
        self.examples = (self.examples + other.examples)[:EXAMPLES]
        self.lost_failures = (self.lost_failures + other.lost_failures)[:1]
        self.fragments_with_rejects += other.fragments_with_rejects
        self.newest = max(filter(None, (self.newest, other.newest)), default=None)
        return self


@dataclass(frozen=True)
class Scan:
    """How one source is read. Its methods run in the executors."""

    origin: str
    rules: Rules
    spelling: dict[str, str]
    formats: dict[str, ColumnFormat]
    span: Span | None
    folder: UPath
    rejected: UPath
    """For each fragment's rejected rows, whose lines count from the fragment's start."""
    original: pa.Schema | None = None
    """For rows to score: the columns of a second copy, which holds the cells as they came."""

    @property
    def keeps_bad_rows(self) -> bool:
        """For labels, a row with a bad cell may still be the one at which its unit fails."""
        return self.rules.keeps_every_row or self.rules.data.life is not None

    @property
    def schema(self) -> pa.Schema:
        fields = {name: ARROW_TYPES[fmt.type] for name, fmt in self.formats.items()}
        fields |= {ROW: pa.int64()} if self.rules.keeps_every_row else {}
        return pa.schema(fields | ({PROBLEM: pa.string()} if self.keeps_bad_rows else {}))

    def run(self, fragments: dict[int, Fragment]) -> ScanResult:
        found = ScanResult()
        with ExitStack() as files:
            writer = files.enter_context(profiling_writer(self.folder, min(fragments), self.schema))
            if self.original:
                path = partition_path(self.folder.with_name(ORIGINAL), min(fragments))
                copy = files.enter_context(partition_writer(path, self.original))
            for number, fragment in fragments.items():
                rejects = [REJECTED.empty_table()]
                for block in fragment.blocks(BLOCK_BYTES):
                    rows = _Rows(self, fragment, number, block)
                    writer.write(rows.kept(first_row=number << 40))
                    if self.original and rows.inside.any():
                        copy.write_table(rows.original(self.original))
                    rejects.append(rows.rejects())
                    found.add(rows.found)
                    found.lines[number] = block.last_line
                self._set_aside(number, pa.concat_tables(rejects), found)
        found.written = writer.written
        return found

    def _set_aside(self, number: int, rejects: pa.Table, found: ScanResult) -> None:
        if len(rejects):
            write_partition(self.rejects_of(number), rejects)
            examples = [(number, row) for row in rejects.slice(0, EXAMPLES).to_pylist()]
            found.add(ScanResult(examples=examples, fragments_with_rejects=[number]))

    def rejects_of(self, fragment: int) -> UPath:
        return self.rejected / f"part-{self.origin}-{fragment:05}.parquet"


class _Rows:
    """One block, converted."""

    def __init__(self, scan: Scan, fragment: Fragment, number: int, block: Block) -> None:
        self.scan, self.fragment, self.block = scan, fragment, block
        self.count, self.found = len(block.lines), ScanResult()
        self.cells = dict(cells_of(fragment, block, scan.spelling, scan.rules))
        self.found.tallies = {name: cells.tally() for name, cells in self.cells.items()}
        self.typed = TypedRows(self.cells, scan.formats, self.count)
        self.inside = self._inside()
        broken = {row: reason for row, (reason, _) in block.broken.items()}
        self.problems = self.typed.problems(scan.rules, self.inside, broken)
        self.found.faults = self.typed.faults
        self.is_bad = present(self.problems)
        self.found.read, self.found.rejected = int(self.inside.sum()), int(self.is_bad.sum())
        if (row := self.typed.first_lost_failure(scan.rules, self.inside)) is not None:
            place = {"file": fragment.file.name, "line": int(block.lines[row])}
            self.found.lost_failures = [(number, place | {"reason": self.problems[row].as_py()})]

    def kept(self, first_row: int) -> pa.Table:
        schema = self.scan.schema
        values = self.typed.values | {
            ROW: pa.array(first_row + self.block.lines),
            PROBLEM: self.problems,
        }
        table = pa.table([values[name] for name in schema.names], schema)
        keep = self.inside if self.scan.keeps_bad_rows else self.inside & ~self.is_bad
        return table if keep.all() else table.filter(keep)

    def original(self, schema: pa.Schema) -> pa.Table:
        columns = {name: cells.written for name, cells in self.cells.items()}
        if (stored := self.block.stored) is not None:
            names = (self.scan.spelling.get(folded(name), name) for name in stored.column_names)
            columns |= dict(zip(names, stored.columns, strict=True))
        absent = pa.nulls(self.count)
        table = pa.table([columns.get(name, absent) for name in schema.names], schema.names)
        return (table if self.inside.all() else table.filter(self.inside)).cast(schema)

    def rejects(self) -> pa.Table:
        rows, block = np.flatnonzero(self.is_bad).tolist(), self.block
        if not rows:
            return REJECTED.empty_table()
        cells = [
            column.take(rows).cast(pa.string()).fill_null("") for column in block.table.columns
        ]
        texts = pc.binary_join_element_wise(*cells or [pa.repeat("", len(rows))], ", ").to_pylist()
        texts = [
            block.broken.get(row, ("", text))[1] for row, text in zip(rows, texts, strict=True)
        ]
        origin, file = (
            pa.repeat(name, len(rows)) for name in (self.scan.origin, self.fragment.file.name)
        )
        return pa.table(
            [origin, file, block.lines[rows], self.problems.take(rows), texts], REJECTED
        )

    def _inside(self) -> Mask:
        """Rows in the window, and bad rows that might be."""
        span = self.scan.span
        times = self.typed.values.get(span.column) if span else None
        if not (span and times is not None and pa.types.is_temporal(times.type)):
            return np.ones(self.count, bool)
        started, not_ended = span.compare(times, self.scan.formats[span.column])
        self.found.newest = pc.max(times.filter(not_ended)).as_py()
        inside = (started & not_ended) | self.typed.failed[span.column]
        inside[list(self.block.broken)] = True
        return inside


def cells_of(
    fragment: Fragment, block: Block, spelling: dict[str, str], rules: Rules
) -> Iterator[tuple[str, Cells]]:
    """A block's own columns, then those that its folders' names give."""
    table = block.table
    columns = {
        name: (cells.combine_chunks(), block.stored is not None)
        for name, cells in zip(table.column_names, table.columns, strict=True)
    }
    for name, value in fragment.file.partition.items():
        if folded(name) not in map(folded, table.column_names):
            columns[name] = pa.repeat(value, len(block.lines)), False
    for written, (cells, typed) in columns.items():
        name = spelling.get(folded(written), written)
        yield name, rules.cells(name, cells, typed)


def add_tallies(tallies: dict[str, Tally], others: dict[str, Tally]) -> None:
    for name, other in others.items():
        tallies.setdefault(name, Tally()).add(other)
