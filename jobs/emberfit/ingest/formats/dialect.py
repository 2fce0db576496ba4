"""How a text file separates and quotes its cells."""

import csv
import io
import re
from dataclasses import dataclass
from functools import cached_property

from emberfit.ingest.formats.lines import MAX_LINE
from emberfit.ingest.formats.rows import Row

NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas", " ": "spaces"}

csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str = ""
    padded: bool = False
    """There are spaces between a delimiter and an opening quote."""

    def tidy(self, text: str) -> str:
        """Remove the spaces that a strict parser would take for cells or for their start."""
        if self.delimiter == " ":
            return "\n".join([" ".join(line.split()) for line in text.split("\n")])
        if self.padded:
            q, d, _ = self._marks
            return re.sub(f"(?<![^{d}\n]) *+({q}(?:[^{q}]++|{q}{q})*+{q}?)", r"\1", text)
        return text

    def rows(self, text: str, limit: int | None = None) -> list[Row]:
        """Without the empty lines."""
        reader = csv.reader(
            io.StringIO(text),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            escapechar=self.escape or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        rows, start = [], 0
        for cells in reader:
            if cells:
                rows.append(Row([cell.strip() for cell in cells], start, reader.line_num))
            if len(rows) == limit:
                break
            start = reader.line_num
        return rows

    def row(self, line: str) -> Row:
        """One line, taken on its own."""
        rows = self.rows(self.escape_open_quotes(self.tidy(line)))
        return rows[0] if rows else Row([""])

    def escape_open_quotes(self, text: str) -> str:
        """Make plain text of each quote that opens a cell and is not closed on its line."""

        def escaped(cell: re.Match[str]) -> str:
            q = self.quote
            return cell[0] if cell["closed"] else q + cell[0].replace(q, q + q) + q

        return self.quoted_cell.sub(escaped, text) if self.quote else text

    def plain_text(self, hash_lines: bool, long_cells: bool) -> re.Pattern[str]:
        """Text up to a quote that is left open on its line, or a # that may start a comment.

        It also passes lines that start with # if `hash_lines`, and closed cells if `long_cells`.
        """
        q, d, e = self._marks
        parts = [f"[^{q}{e}{'' if hash_lines else '#'}]++"]
        parts += [f"(?<=[^{d}\n]){q}", f"{q}{self._inside(True)}{q}"] if q else []
        parts += [f"{q}{self._inside(False)}{q}{self._cell_end}"] if q and long_cells else []
        parts += [f"{e}(?s:.?)"] if e else []
        parts += ["(?<=[^\n])#"] + [rf"#\d+{d}"] * (self.delimiter != " ")
        return re.compile(f"(?:{'|'.join(parts)})*+")

    def next_quote(self, text: str, start: int) -> tuple[int, str | None]:
        """From an opening quote, past the next one, which `closes` the cell or `interrupts` it."""
        match = self._long_cell.match(text, start)
        assert match
        return match.end(), match.lastgroup

    @cached_property
    def quoted_cell(self) -> re.Pattern[str]:
        """A cell that starts with a quote, within one line."""
        q, d, _ = self._marks
        return re.compile(f"(?<![^{d}\n])(?:(?P<closed>{q}{self._inside(True)}{q})|{q}[^{d}\n]*)")

    @cached_property
    def _long_cell(self) -> re.Pattern[str]:
        q = re.escape(self.quote)
        ending = f"(?:(?P<closes>{q}{self._cell_end})|(?P<interrupts>{q}))?"
        return re.compile(f"{q}{self._inside(False)}{ending}", re.DOTALL)

    @property
    def _cell_end(self) -> str:
        return f"(?= *(?:{re.escape(self.delimiter)}|\n|$))"

    def _inside(self, one_line: bool) -> str:
        q, _, e = self._marks
        end = "\n" if one_line else ""
        return f"(?:[^{q}{e}{end}]++|{q}{q}{f'|{e}.' if e else ''})*+"

    @property
    def _marks(self) -> tuple[str, str, str]:
        return re.escape(self.quote), re.escape(self.delimiter), re.escape(self.escape)
