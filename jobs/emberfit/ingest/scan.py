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
from emberfit.ingest.profile import Written, add_by_name
from emberfit.ingest.rules import Rules
from emberfit.ingest.window import Span

BLOCK_BYTES = 16 << 20
EXAMPLES = 5
ORIGINAL = "original"
UNNUMBERED = "rejected-by-fragment"
"""For each fragment's rejected rows, whose lines count from the fragment's start."""
REJECTED = pa.schema(
    {"part": pa.string(), "file": pa.string(), "line": pa.int64()}
    | {"reason": pa.string(), "text": pa.string()}
)


@dataclass
class ScanResult:
    """What a scan of some fragments of one source found."""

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
    ends: dict[int, date] = field(default_factory=dict)
    """Each fragment's latest value in the window's column, in the window or not."""

    def add(self, other: Self) -> None:
        self.read += other.read
        self.rejected += other.rejected
        self.written.add(other.written)
        add_by_name(self.tallies, other.tallies)
        self.faults.update(other.faults)
        self.lines |= other.lines
        self.examples = (self.examples + other.examples)[:EXAMPLES]
        self.lost_failures = (self.lost_failures + other.lost_failures)[:1]
        self.fragments_with_rejects += other.fragments_with_rejects
        self.ends |= {n: max(end, self.ends.get(n, end)) for n, end in other.ends.items()}
        self.newest = max(filter(None, (self.newest, other.newest)), default=None)


@dataclass(frozen=True)
class Scan:
    """How one source is read. Its methods run in the executors."""

    origin: str
    rules: Rules
    spelling: dict[str, str]
    formats: dict[str, ColumnFormat]
    span: Span | None
    out: UPath
    original: pa.Schema | None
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
            path = partition_path(self.out / self.origin, min(fragments))
            file = files.enter_context(partition_writer(path, self.schema))
            if self.original:
                path = partition_path(self.out / ORIGINAL, min(fragments))
                copy = files.enter_context(partition_writer(path, self.original))
            for number, fragment in fragments.items():
                rejects = []
                for block in fragment.blocks(BLOCK_BYTES):
                    rows = _Rows(self, fragment, number, block)
                    found.add(rows.found)
                    found.written.add(Written.to(file, rows.kept(first_row=number << 40)))
                    if self.original and rows.inside.any():
                        copy.write_table(rows.original(self.original))
                    if rows.is_bad.any():
                        rejects.append(rows.rejects())
                if rejects:
                    found.add(self._set_aside(number, pa.concat_tables(rejects)))
        return found

    def _set_aside(self, number: int, rejects: pa.Table) -> ScanResult:
        write_partition(self.rejects_of(number), rejects)
        examples = [(number, row) for row in rejects.slice(0, EXAMPLES).to_pylist()]
        return ScanResult(examples=examples, fragments_with_rejects=[number])

    def rejects_of(self, fragment: int) -> UPath:
        return self.out / UNNUMBERED / f"part-{self.origin}-{fragment:05}.parquet"


class _Rows:
    """One block, converted."""

    def __init__(self, scan: Scan, fragment: Fragment, number: int, block: Block) -> None:
        self.scan, self.fragment, self.block = scan, fragment, block
        self.count, self.found = len(block.lines), ScanResult(lines={number: block.last_line})
        self.cells = dict(cells_of(fragment, block, scan.spelling, scan.rules))
        self.found.tallies = {name: cells.tally() for name, cells in self.cells.items()}
        self.typed = TypedRows(scan.rules, self.cells, scan.formats, self.count)
        self.inside = self._inside(number)
        self.problems = self.typed.problems(self.inside, block.broken)
        self.found.faults = self.typed.faults
        self.is_bad = present(self.problems)
        self.found.read, self.found.rejected = int(self.inside.sum()), int(self.is_bad.sum())
        if (row := self.typed.first_lost_failure(self.inside)) is not None:
            place = {"file": fragment.file.name, "line": int(block.lines[row])}
            self.found.lost_failures = [(number, place | {"reason": self.problems[row].as_py()})]

    def kept(self, first_row: int) -> pa.Table:
        added = {ROW: pa.array(first_row + self.block.lines), PROBLEM: self.problems}
        schema, values = self.scan.schema, self.typed.values | added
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
        cells = [each.take(rows).cast(pa.string()).fill_null("") for each in block.table.columns]
        joined = pc.binary_join_element_wise(*cells or [pa.repeat("", len(rows))], ", ").to_pylist()
        texts = [block.broken.get(at, ("", text))[1] for at, text in zip(rows, joined, strict=True)]
        place = [pa.repeat(name, len(rows)) for name in (self.scan.origin, self.fragment.file.name)]
        return pa.table([*place, block.lines[rows], self.problems.take(rows), texts], REJECTED)

    def _inside(self, fragment: int) -> Mask:
        """Rows in the window, and bad rows that might be."""
        span = self.scan.span
        times = self.typed.values.get(span.column) if span else None
        if not (span and times is not None and pa.types.is_temporal(times.type)):
            return np.ones(self.count, bool)
        started, not_ended = span.compare(times, self.scan.formats[span.column])
        self.found.newest = pc.max(times.filter(not_ended)).as_py()
        self.found.ends = {fragment: end} if (end := pc.max(times).as_py()) else {}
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
