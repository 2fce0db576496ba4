"""How a text file separates and quotes its cells, and telling that from its first rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean

from emberfit.ingest.formats.lines import MAX_LINE
from emberfit.ingest.formats.rows import Row, Shape, is_word
from emberfit.spec.data import Data

NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas", " ": "spaces"}
SAMPLE_ROWS = 200

_SCORED_ROWS, _SCORED_CELLS = 50, 30
_UNSPLIT = re.compile(r"""\t|[;|,](?! )|\d[;|,]? +-?\d|^["']|["']$""")
"""What a wrong dialect leaves in a cell: a delimiter, two numbers or a quote."""
_VALUE_SCORE, _WORD_SCORE, _UNSPLIT_SCORE = 1.0, 0.5, 0.1
_HEADER_FAULT = 0.6
_PRIORS = {" ": 0.75, NO_DELIMITER: 0.75}
"""Any prose splits at spaces, and any line is one cell, so these must fit clearly better."""

csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE))


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str = ""
    padded: bool = False
    """There are spaces between a delimiter and an opening quote."""

    def describe(self) -> str:
        separator = DELIMITERS.get(self.delimiter, repr(self.delimiter))
        return "in one column" if self.delimiter == NO_DELIMITER else f"separated by {separator}"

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


def sniff(text: str, data: Data) -> tuple[Dialect, list[Row]]:
    """The dialect under which the first rows are even and their cells get types, and those rows.

    Of equally good dialects, the more usual wins.
    """
    return max(_readings(text, data), key=lambda reading: _score(*reading))


def _readings(text: str, data: Data) -> Iterator[tuple[Dialect, list[Row]]]:
    for dialect in _candidates(text, data):
        tidy = dialect.tidy(text)
        # A stray quote would swallow the sample, so each line is also tried on its own.
        for version in dict.fromkeys((tidy, dialect.escape_open_quotes(tidy))):
            rows = dialect.rows(version, SAMPLE_ROWS)
            yield dialect, [row for row in rows if any(cell.strip("-=") for cell in row.cells)]


def _candidates(text: str, data: Data) -> Iterator[Dialect]:
    given = NO_DELIMITER if data.delimiter == "none" else data.delimiter
    seen = [d for d in DELIMITERS if d in text or (d == " " and "\t" in text)]
    for delimiter in [given] if given else [*seen, NO_DELIMITER]:
        d = re.escape(delimiter)
        has_apostrophes = re.search(f"(?m)(^|{d}) *'[^'\n]*' *($|{d})", text)
        quotes = [data.quote] if data.quote is not None else "\"'" if has_apostrophes else '"'
        for quote, escape in product(quotes, _escapes(text, delimiter, data)):
            padded = bool(quote and re.search(f"{d} +{re.escape(quote)}", text))
            yield Dialect(delimiter, quote, escape if escape != quote else "", padded)


def _escapes(text: str, delimiter: str, data: Data) -> list[str]:
    if data.escape is not None:
        return [data.escape]
    if not re.search(r"""\\["']""", text):
        return [""]
    # A backslash may also just end a cell, as in "C:\temp\".
    d = re.escape(delimiter)
    is_inside_cell = re.search(rf"""(?m)\\(["'])(\1\1)*((?!\1|{d}|$)|\1({d}|$))""", text)
    return ["\\", ""] if is_inside_cell else ["", "\\"]


def _score(dialect: Dialect, rows: list[Row]) -> float:
    """The mean score of the rows' cells. Title lines do not count; uneven rows count as 0."""
    if not rows:
        return 0
    shape = Shape.of(rows)
    if shape.width == 1 and dialect.delimiter != NO_DELIMITER:
        return 0
    even = [index for index, row in enumerate(rows) if len(row.cells) == shape.width]
    first = next((index for index in even if rows[index].values & shape.value_columns), even[0])
    scored = rows[first : first + _SCORED_ROWS]
    score = fmean(_row_score(row) if shape.has_width(row) else 0 for row in scored)
    if first and rows[first - 1].stop == rows[first].start:
        score *= _HEADER_FAULT ** _header_faults(rows[first - 1], shape)
    return score * _PRIORS.get(dialect.delimiter, 1)


def _row_score(row: Row) -> float:
    return fmean(map(_cell_score, row.cells[:_SCORED_CELLS]))


def _cell_score(cell: str) -> float:
    if not is_word(cell):
        return _VALUE_SCORE
    return _UNSPLIT_SCORE if _UNSPLIT.search(cell) else _WORD_SCORE


def _header_faults(header: Row, shape: Shape) -> int:
    lacks_row_name = 1 < len(header.cells) == shape.width - 1
    is_unsplit = any(_UNSPLIT.search(header.cells[index]) for index in header.words)
    return is_unsplit + (not (shape.has_width(header) or lacks_row_name))
