"""Delimited and whitespace-separated text, parsed by Arrow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from emberfit.errors import DataError
from emberfit.ingest.cells.masks import Mask, matches
from emberfit.ingest.formats.fragment import Block
from emberfit.ingest.formats.layout import Layout, find_layout
from emberfit.ingest.formats.lines import LinesFragment
from emberfit.ingest.formats.records import Records
from emberfit.ingest.formats.request import ReadRequest
from emberfit.ingest.formats.totals import ends_in_totals

_SUMMED_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class TextFragment(LinesFragment):
    layout: Layout

    @property
    def has_names(self) -> bool:
        return self.layout.has_header

    def blocks(self, size: int) -> Iterator[Block]:
        for lines, block, is_last in self._blocks(size):
            yield self._checked_ending(lines, block) if is_last else block

    def _blocks(self, size: int) -> Iterator[tuple[str, Block, bool]]:
        """Each with its text, and whether it ends the file. A file with no rows gives one too."""
        lines_before = 0 if self.start else self.layout.lines_before_rows
        with self.open() as text:
            for _ in range(lines_before):
                text.readline()
            records = Records(self, self.layout, text)
            lines = records.read(size, lines_before)
            while True:
                block = self._block(lines, lines_before)
                following = records.read(size, block.last_line)
                yield lines, block, not following and self.stop is None
                if not following:
                    return
                lines, lines_before = following, block.last_line

    def _block(self, lines: str, lines_before: int) -> Block:
        names = self.layout.names
        table, misfits = self._cells(lines)
        broken: dict[int, tuple[str, str]] = {}
        if misfits:
            table, broken = self._with_misfits(table, misfits)
        for surplus in table.columns[len(names) :]:
            for row in np.flatnonzero(_filled(surplus)).tolist():
                cells = [column[row].as_py() or "" for column in table.columns]
                broken[row] = self._misfit(len(cells), self.layout.dialect.delimiter.join(cells))
        starts = lines_before + self._line_numbers(lines, table, broken)
        keep = _has_cells(table)
        keep[list(broken)] = True
        table = table.select(range(len(names))).rename_columns(names)
        if not keep.all():
            positions = np.cumsum(keep) - 1
            broken = {int(positions[row]): fault for row, fault in broken.items()}
            table = table.filter(keep)
        return Block(table, starts[keep], lines_before + lines.count("\n"), broken)

    def _cells(self, lines: str) -> tuple[pa.Table, dict[int, str]]:
        """The rows of the usual width, and by position the text of the others."""
        dialect, names = self.layout.dialect, [str(i) for i in range(self.layout.shape.width)]
        schema = pa.schema(dict.fromkeys(names, pa.string()))
        # In Arrow's own memory: a thread that holds Python's when the process ends aborts it.
        content, misfits = pa.scalar(lines, pa.large_string()).as_buffer(), {}

        def set_aside(row: csv.InvalidRow) -> str:
            misfits[row.number - 1] = row.text
            return "skip"

        parsing = csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        reading = csv.ReadOptions(
            column_names=names, use_threads=False, block_size=len(content) + 9
        )
        as_text = csv.ConvertOptions(
            column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
        )
        if not content:
            return schema.empty_table(), {}
        return csv.read_csv(pa.BufferReader(content), reading, parsing, as_text), misfits

    def _with_misfits(
        self, table: pa.Table, misfits: dict[int, str]
    ) -> tuple[pa.Table, dict[int, tuple[str, str]]]:
        """Put rows of another width back: mended if only empty cells differ, else as nulls."""
        count, broken, mended = len(self.layout.names), {}, []
        for position, text in misfits.items():
            row = self.layout.dialect.rows(text or " ")[0]
            fits = row.reach <= count <= len(row.cells)
            if row.reach and not fits:
                broken[position] = self._misfit(len(row.cells), text)
            cells = row.cells[:count] if fits else []
            mended.append(dict(zip(table.column_names, cells, strict=False)))
        is_misfit = np.isin(np.arange(len(table) + len(mended)), list(misfits))
        order = np.argsort(np.argsort(is_misfit, kind="stable"))
        rows = pa.concat_tables([table, pa.Table.from_pylist(mended, table.schema)])
        return rows.take(order), broken

    def _misfit(self, cells: int, text: str) -> tuple[str, str]:
        return f"{cells} cell(s) where {len(self.layout.names)} are expected", text

    def _line_numbers(
        self, lines: str, table: pa.Table, broken: dict[int, tuple[str, str]]
    ) -> NDArray[np.int64]:
        spans = np.ones(len(table), np.int64)
        if lines.count("\n", 0, -1) >= len(table) > 0:  # some cells hold line breaks
            for column in table.columns:
                spans += pc.count_substring(column, "\n").fill_null(0).to_numpy()
            for row, (_, text) in broken.items():
                spans[row] = text.count("\n") + 1
        return np.cumsum(spans) - spans + 1

    def _checked_ending(self, lines: str, block: Block) -> Block:
        """A file's last row may be cut short, or be the totals of the others."""
        last, whole = len(block.table) - 1, replace(self, start=0, stop=None)
        tables = (each.table for _, each, _ in whole._blocks(_SUMMED_BYTES))
        if last in block.broken:
            reason, text = block.broken[last]
            row = self.layout.dialect.rows(text)[0]
            is_short = len(row.cells) < len(self.layout.names)
            if is_short and len(row.cells) + len(row.values) > 1 and lines.endswith(text):
                raise DataError(
                    f"{self.file.name} looks truncated: it ends without a line break, in a row "
                    f"with {reason} ({text[:60]!r}). Copy it again, or remove that row."
                )
        elif last >= 0 and ends_in_totals(block.table, tables):
            block.broken[last] = ("a row of totals", lines.rstrip().rpartition("\n")[2])
        return block


def fragments(request: ReadRequest) -> list[TextFragment]:
    file, (head, encoding) = request.file, request.head
    if not (layout := find_layout(file.name, head, request.data, request.expected)):
        return []
    words = f"{encoding} text {layout.dialect.describe()}, {layout.heading}"
    return TextFragment(
        file, file.size, words, layout.names, encoding=encoding, layout=layout
    ).cut()


def _filled(column: pa.ChunkedArray) -> Mask:
    if column.null_count == len(column):
        return np.zeros(len(column), bool)
    return matches(column.combine_chunks(), r"[^-=\s\x00]")  # a ruled line is no more than a gap


def _has_cells(table: pa.Table) -> Mask:
    found = np.zeros(len(table), bool)
    for column in table.columns:
        if found.all():
            break
        open_rows = np.flatnonzero(~found)
        found[open_rows] = _filled(column.take(open_rows))
    return found
