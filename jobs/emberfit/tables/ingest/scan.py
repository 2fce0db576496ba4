"""The one pass over the rows: convert them, set bad ones aside, write and profile the rest.

It also tallies every cell, so the forms that were decided from the head can be checked against
the whole input.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.tables.cells.column import ARROW_TYPES, Cells, Form, Tally
from emberfit.tables.cells.masks import Mask, only, present
from emberfit.tables.columns import PROBLEM, ROW, folded
from emberfit.tables.formats.piece import Block, Piece
from emberfit.tables.ingest.rules import Rules
from emberfit.tables.ingest.window import Span
from emberfit.tables.ingest.writing import Written, profiling_writer
from emberfit.tables.parts import write_part

BLOCK_BYTES = 16 << 20
EXAMPLES = 5
REJECTED = pa.schema(
    {"part": pa.string(), "file": pa.string(), "line": pa.int64()}
    | {"reason": pa.string(), "text": pa.string()}
)

_NOT_A = {"integer": "an integer", "boolean": "true or false"}


@dataclass
class Findings:
    """What a scan of some pieces of one source found."""

    read: int = 0
    rejected: int = 0
    written: Written = field(default_factory=Written)
    tallies: dict[str, Tally] = field(default_factory=dict)
    faults: Counter[str | None] = field(default_factory=Counter)
    """Bad cells by column; under None, rows that have no proper cells."""
    lines: dict[int, int] = field(default_factory=dict)
    """Each piece's length, by its number."""
    examples: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    pieces_with_rejects: list[int] = field(default_factory=list)
    newest: date | None = None

    def add(self, other: Self) -> Self:
        self.read += other.read
        self.rejected += other.rejected
        self.written.add(other.written)
        add_tallies(self.tallies, other.tallies)
        self.faults.update(other.faults)
        self.lines |= other.lines
        self.examples = (self.examples + other.examples)[:EXAMPLES]
        self.pieces_with_rejects += other.pieces_with_rejects
        self.newest = max(filter(None, (self.newest, other.newest)), default=None)
        return self


@dataclass(frozen=True)
class Scan:
    """How one source is read. Its methods run in the executors."""

    part: str
    rules: Rules
    spelling: dict[str, str]
    forms: dict[str, Form]
    span: Span | None
    folder: UPath
    rejected: UPath

    @property
    def keeps_bad_rows(self) -> bool:
        """For labels, a row with a bad cell may still be the one at which its unit fails."""
        return self.rules.keeps_every_row or self.rules.data.life is not None

    @property
    def schema(self) -> pa.Schema:
        fields = {name: ARROW_TYPES[form.type] for name, form in self.forms.items()}
        fields |= {ROW: pa.int64()} if self.rules.keeps_every_row else {}
        return pa.schema(fields | ({PROBLEM: pa.string()} if self.keeps_bad_rows else {}))

    def run(self, pieces: dict[int, Piece]) -> Findings:
        found = Findings()
        with profiling_writer(self.folder, min(pieces), self.schema) as writer:
            for number, piece in pieces.items():
                rejects = [REJECTED.empty_table()]
                for block in piece.blocks(BLOCK_BYTES):
                    rows = _Rows(self, piece, block)
                    writer.write(rows.kept(first_row=number << 40))
                    rejects.append(rows.rejects())
                    found.add(rows.found)
                    found.lines[number] = block.last_line
                self._set_aside(number, pa.concat_tables(rejects), found)
        found.written = writer.written
        return found

    def _set_aside(self, number: int, rejects: pa.Table, found: Findings) -> None:
        if len(rejects):
            write_part(self.rejects_of(number), rejects)
            examples = [(number, row) for row in rejects.slice(0, EXAMPLES).to_pylist()]
            found.add(Findings(examples=examples, pieces_with_rejects=[number]))

    def rejects_of(self, piece: int) -> UPath:
        return self.rejected / f"part-{self.part}-{piece:05}.parquet"


class _Rows:
    """One block, converted."""

    def __init__(self, scan: Scan, piece: Piece, block: Block) -> None:
        self.scan, self.piece, self.block = scan, piece, block
        self.count, self.found = len(block.lines), Findings()
        self.cells = dict(cells_of(piece, block, scan.spelling, scan.rules))
        self.found.tallies = {name: cells.tally() for name, cells in self.cells.items()}
        self.values: dict[str, pa.Array] = {}
        self.failed: dict[str, Mask] = {}
        for name, form in scan.forms.items():
            cells = self.cells.get(name) or Cells(pa.nulls(self.count, pa.string()))
            self.values[name], self.failed[name] = cells.read(form)
        self.inside = self._inside()
        self.problems = self._problems()
        self.is_bad = present(self.problems)
        self.found.read, self.found.rejected = int(self.inside.sum()), int(self.is_bad.sum())

    def kept(self, first_row: int) -> pa.Table:
        schema = self.scan.schema
        values = self.values | {ROW: pa.array(first_row + self.block.lines), PROBLEM: self.problems}
        table = pa.table([values[name] for name in schema.names], schema)
        keep = self.inside if self.scan.keeps_bad_rows else self.inside & ~self.is_bad
        return table if keep.all() else table.filter(keep)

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
        part, file = (pa.repeat(name, len(rows)) for name in (self.scan.part, self.piece.file.name))
        return pa.table([part, file, block.lines[rows], self.problems.take(rows), texts], REJECTED)

    def _inside(self) -> Mask:
        """Rows in the window, and bad rows that might be."""
        span = self.scan.span
        times = self.values.get(span.column) if span else None
        if not (span and times is not None and pa.types.is_temporal(times.type)):
            return np.ones(self.count, bool)
        started, not_ended = span.compare(times, self.scan.forms[span.column])
        self.found.newest = pc.max(times.filter(not_ended)).as_py()
        inside = (started & not_ended) | self.failed[span.column]
        inside[list(self.block.broken)] = True
        return inside

    def _problems(self) -> pa.Array:
        """For each row, the first reason to set it aside."""
        problems, rules = pa.nulls(self.count, pa.string()), self.scan.rules
        if broken := self.block.broken:
            problems = pa.array([broken.get(row, [None])[0] for row in range(self.count)])
            self.found.faults[None] = len(broken)
        for name, failed in self.failed.items():
            if failed.any() and rules.guards(name):
                problems = pc.coalesce(problems, only(self._reasons(name), failed & self.inside))
                self.found.faults[name] = int((failed & self.inside).sum())
        for name in rules.keys:
            if name in self.values and self.values[name].null_count:
                is_missing = self.inside & ~present(self.values[name])
                reasons = pa.repeat(f"{name} is missing", self.count)
                problems = pc.coalesce(problems, only(reasons, is_missing))
        return problems

    def _reasons(self, name: str) -> pa.Array:
        kind = self.scan.forms[name].type
        cells = pc.utf8_slice_codeunits(self.cells[name].text, 0, 60)
        ending = f"' is not {_NOT_A.get(kind, f'a {kind}')}"
        return pc.binary_join_element_wise(f"{name}: '", cells, ending, "")


def cells_of(
    piece: Piece, block: Block, spelling: dict[str, str], rules: Rules
) -> Iterator[tuple[str, Cells]]:
    """A block's own columns, then those that its folders' names give."""
    table = block.table
    columns = {
        name: (cells.combine_chunks(), block.typed)
        for name, cells in zip(table.column_names, table.columns, strict=True)
    }
    for name, value in piece.file.partition.items():
        if folded(name) not in map(folded, table.column_names):
            columns[name] = pa.repeat(value, len(block.lines)), False
    for written, (cells, typed) in columns.items():
        name = spelling.get(folded(written), written)
        yield name, Cells(cells, rules.missing(name), typed, rules.is_time(name))


def add_tallies(tallies: dict[str, Tally], others: dict[str, Tally]) -> None:
    for name, other in others.items():
        tallies.setdefault(name, Tally()).add(other)
