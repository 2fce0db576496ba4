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
from emberfit.tables.cells.decide import STORED_AS_TEXT
from emberfit.tables.cells.masks import Mask, only, present
from emberfit.tables.columns import PROBLEM, ROW, folded
from emberfit.tables.formats.piece import Block, Piece
from emberfit.tables.rules import Rules
from emberfit.tables.window import Span
from emberfit.tables.writing import Writer, Written, part_writer, write_file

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
        with part_writer(self.folder, min(pieces), self.schema) as writer:
            for number, piece in pieces.items():
                rejects = [
                    self._convert(number, piece, block, writer, found)
                    for block in piece.blocks(BLOCK_BYTES)
                ]
                self._set_aside(number, pa.concat_tables([REJECTED.empty_table(), *rejects]), found)
        found.written = writer.written
        return found

    def _convert(
        self, number: int, piece: Piece, block: Block, writer: Writer, found: Findings
    ) -> pa.Table:
        """Write a block's good rows, and return the others."""
        found.lines[number] = block.last_line
        written = dict(columns_of(piece, block, self.spelling))
        values, failures = {}, {}
        for name in dict.fromkeys([*written, *self.forms]):
            as_written = written.get(name, pa.nulls(len(block.lines), pa.string()))
            cells = Cells(as_written, self.rules.missing(name))
            if name in written:
                add_tallies(found.tallies, {name: tally(name, cells, block, self.rules)})
            if name in self.forms:
                values[name], failures[name] = cells.read(self.forms[name])
        inside = self._inside(values, failures, block, found)
        problems = self._problems(block, written, values, failures, inside, found)
        is_bad = present(problems)
        found.read += int(inside.sum())
        found.rejected += int(is_bad.sum())
        values |= {ROW: pa.array((number << 40) + block.lines), PROBLEM: problems}
        table = pa.table([values[name] for name in self.schema.names], self.schema)
        keep = inside if self.keeps_bad_rows else inside & ~is_bad
        writer.write(table if keep.all() else table.filter(keep))
        return self._rejects(piece, block, problems, np.flatnonzero(is_bad))

    def _inside(
        self, values: dict[str, pa.Array], failures: dict[str, Mask], block: Block, found: Findings
    ) -> Mask:
        """Rows in the window, and bad rows that might be."""
        name = self.spelling.get(folded(self.span.column), "") if self.span else ""
        if not (self.span and name in values and pa.types.is_temporal(values[name].type)):
            return np.ones(len(block.lines), bool)
        started, not_ended = self.span.compare(values[name], self.forms[name])
        found.add(Findings(newest=pc.max(values[name].filter(not_ended)).as_py()))
        inside = (started & not_ended) | failures[name]
        inside[list(block.broken)] = True
        return inside

    def _problems(
        self,
        block: Block,
        written: dict[str, pa.Array],
        values: dict[str, pa.Array],
        failures: dict[str, Mask],
        inside: Mask,
        found: Findings,
    ) -> pa.Array:
        """For each row, the first reason to set it aside."""
        problems = pa.nulls(len(inside), pa.string())
        if block.broken:
            reasons = [block.broken.get(row, (None,))[0] for row in range(len(inside))]
            problems = pa.array(reasons, pa.string())
            found.faults[None] += len(block.broken)
        for name, failed in failures.items():
            if failed.any() and self.rules.guards(name):
                kind = self.forms[name].type
                ending = f"' is not {_NOT_A.get(kind, f'a {kind}')}"
                cells = pc.utf8_slice_codeunits(written[name].cast(pa.string()), 0, 60)
                reason = pc.binary_join_element_wise(f"{name}: '", cells, ending, "")
                problems = pc.coalesce(problems, only(reason, failed & inside))
                found.faults[name] += int((failed & inside).sum())
        for name in self.rules.keys:
            if name in values and values[name].null_count:
                reason = pa.repeat(f"{name} is missing", len(inside))
                problems = pc.coalesce(problems, only(reason, inside & ~present(values[name])))
        return problems

    def _rejects(self, piece: Piece, block: Block, problems: pa.Array, rows: Any) -> pa.Table:
        if not len(rows):
            return REJECTED.empty_table()
        cells = [
            column.take(rows).cast(pa.string()).fill_null("") for column in block.table.columns
        ]
        joined = (
            pc.binary_join_element_wise(*cells, ", ").to_pylist() if cells else [""] * len(rows)
        )
        texts = [
            block.broken.get(row, ("", text))[1] for row, text in zip(rows, joined, strict=True)
        ]
        places = [[self.part] * len(rows), [piece.file.name] * len(rows), block.lines[rows]]
        return pa.table([*places, problems.take(rows), texts], REJECTED)

    def _set_aside(self, number: int, rejects: pa.Table, found: Findings) -> None:
        if len(rejects):
            write_file(self.rejects_of(number), rejects)
            examples = [(number, row) for row in rejects.slice(0, EXAMPLES).to_pylist()]
            found.add(Findings(examples=examples, pieces_with_rejects=[number]))

    def rejects_of(self, piece: int) -> UPath:
        return self.rejected / f"part-{self.part}-{piece:05}.parquet"


def columns_of(
    piece: Piece, block: Block, spelling: dict[str, str]
) -> Iterator[tuple[str, pa.Array]]:
    """A block's own columns, then those that its folders' names give."""
    for name, cells in zip(block.table.column_names, block.table.columns, strict=True):
        yield spelling.get(folded(name), name), cells.combine_chunks()
    for name, value in piece.file.partition.items():
        if folded(name) not in block.own_names:
            yield spelling.get(folded(name), name), pa.repeat(value, len(block.lines))


def tally(name: str, cells: Cells, block: Block, rules: Rules) -> Tally:
    found = cells.tally(compact_dates=rules.is_time(name))
    if block.typed and cells.is_text and folded(name) in block.own_names:
        found.counts[STORED_AS_TEXT] = found.counts["cells"]
    return found


def add_tallies(tallies: dict[str, Tally], others: dict[str, Tally]) -> None:
    for name, other in others.items():
        tallies.setdefault(name, Tally()).add(other)
