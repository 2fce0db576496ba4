"""Working out from its head how a text file is laid out: delimiter, title lines and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import clevercsv

from emberfit.errors import DataError
from emberfit.spec.data import Data
from emberfit.tables.columns import folded
from emberfit.tables.formats.lines import MAX_LINE
from emberfit.tables.formats.piece import MAX_COLUMNS, check_names

NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""

_SAMPLE_ROWS = 200
_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", " ": "spaces"}
_VALUE = re.compile(
    r"(?i)[-+−(]?[$€£¥]? ?[-+−]?[.,]?\d[-\d\s.,:/'+tez]*([$€£¥%)]|[ap]m)?"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}.*|[a-z]{3,9} \d\d?, \d{4}.*|true|false"
)
_BLANK = re.compile(r"(?i)|n/?a|null|nan|\?")

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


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
            delimiter, quote = re.escape(self.delimiter), re.escape(self.quote)
            cell = f"(?<![^{delimiter}\n]) *({quote}(?:[^{quote}]++|{quote}{quote})*+{quote}?)"
            return re.sub(cell, r"\1", text)
        return text

    def rows(self, text: str, limit: int | None = None) -> list["Row"]:
        reader = csv.reader(
            io.StringIO(text),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            escapechar=self.escape or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        rows, lines_before = [], 0
        for cells in islice(reader, limit):
            rows.append(Row([cell.strip() for cell in cells], lines_before, reader.line_num))
            lines_before = reader.line_num
        return rows


@dataclass(frozen=True)
class Row:
    cells: list[str]
    start: int
    stop: int
    """Lines before it, and lines up to its end."""

    @property
    def reach(self) -> int:
        """Its number of cells, without the empty ones at its end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    def values(self) -> set[int]:
        """The positions of its numbers and dates."""
        return {index for index, cell in enumerate(self.cells) if _VALUE.fullmatch(cell)}

    def words(self) -> set[int]:
        filled = {index for index, cell in enumerate(self.cells) if not _BLANK.fullmatch(cell)}
        return filled - self.values()


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    width: int
    """Cells in a usual row, which may end in empty ones that are no column."""
    title_lines: int
    lines_before_rows: int
    has_header: bool

    def describe(self) -> str:
        delimiter = self.dialect.delimiter
        kind = f"text separated by {_NAMES.get(delimiter, repr(delimiter))}"
        title = f", {self.title_lines} line(s) above it skipped" if self.title_lines else ""
        header = "a header" if self.has_header else "no header"
        return f"{'one column of text' if delimiter == NO_DELIMITER else kind}, {header}{title}"


def find_layout(file: str, head: str, data: Data, expected: Collection[str]) -> Layout | None:
    """None for a file with nothing in it. `expected` are column names that mark the header."""
    lines = head.split("\n")
    preamble = re.compile(r"\s*|sep=.|```\w*")
    skip = data.skip or next((i for i, x in enumerate(lines) if not preamble.fullmatch(x)), 0)
    text = "\n".join(lines[skip:])
    dialect = _dialect(text, data)
    rows = _sample(dialect, text, skip)
    if rows and not data.delimiter and _is_one_column(rows, dialect):
        dialect = replace(dialect, delimiter=NO_DELIMITER)
        rows = _sample(dialect, text, skip)
    if not rows:
        return None
    if data.skip is None:
        rows = rows[_title_rows(file, rows, data, expected) :]
    first, width = rows[0], _usual_width(rows[1:] or rows)
    has_header = _is_header(rows, expected) if data.header is None else data.header
    names = _header_names(file, rows) if has_header else _given_names(file, rows, data.columns)
    check_names(file, names)
    before_rows = first.stop if has_header else first.start
    return Layout(dialect, names, max(width, len(names)), first.start, before_rows, has_header)


def _dialect(text: str, data: Data) -> Dialect:
    lines = [_without_distractions(line) for line in text.split("\n", 60)[:60] if line.strip()]
    sample = "\n".join(line[:2000] for line in lines if not line.startswith("#"))
    given = NO_DELIMITER if data.delimiter == "none" else data.delimiter
    found = (
        clevercsv.Detector().detect(sample, [given] if given else list(_NAMES)) if sample else None
    )
    delimiter = given or (found and found.delimiter) or NO_DELIMITER
    if found is None and not given:  # a tie
        delimiter = next((each for each in "\t;|, " if each in sample), NO_DELIMITER)
    quote = (
        data.quote if data.quote is not None else "'" if found and found.quotechar == "'" else '"'
    )
    escape = "\\" if found and found.escapechar == "\\" else ""
    padded = bool(quote) and re.search(f"{re.escape(delimiter)} +{re.escape(quote)}", text)
    return Dialect(delimiter, quote, escape, bool(padded))


def _without_distractions(line: str) -> str:
    """Runs of spaces and decimal commas would both outvote the true delimiter."""
    line = re.sub(" +", " ", line.strip(" "))
    if re.search("[;|\t]", line) or re.fullmatch(r"[-\d.,]*\d( [-\d.,]*\d)+", line):
        return re.sub(r"(?<![^\s;|])(-?[\d.]+),(\d+)(?![^\s;|])", r"\1.\2", line)
    return line


def _sample(dialect: Dialect, text: str, skipped: int) -> list[Row]:
    lines = "\n".join(text.split("\n", 10 * _SAMPLE_ROWS)[: 10 * _SAMPLE_ROWS])
    rows = dialect.rows(dialect.tidy(lines), _SAMPLE_ROWS)
    return [Row(row.cells, row.start + skipped, row.stop + skipped) for row in rows if row.reach]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _is_one_column(rows: list[Row], dialect: Dialect) -> bool:
    """Whether the delimiter found is only a part of the values: of 1,5 or of New York."""
    if _usual_width(rows) == 1:
        return True
    if dialect.delimiter not in ", " or len(rows[0].cells) > 1 or rows[0].cells[0][0] == "#":
        return False
    if dialect.delimiter == " " and not any(row.values() for row in rows):
        return True
    is_adjacent = len(rows) > 1 and rows[0].stop == rows[1].start
    values = sum(bool(_VALUE.fullmatch(dialect.delimiter.join(row.cells))) for row in rows[1:])
    return (
        is_adjacent and _usual_width(rows) <= 3 and not rows[1].words() and values > len(rows) / 2
    )


def _value_columns(rows: list[Row]) -> set[int]:
    """The positions that hold numbers or dates more often than words."""
    votes: Counter[int] = Counter()
    for row in rows[-20:]:
        votes.update(row.values())
        votes.subtract(row.words())
    return {index for index, count in votes.items() if count > 0}


def _title_rows(file: str, rows: list[Row], data: Data, expected: Collection[str]) -> int:
    """How many rows come before the header or, if there is none, before the data."""
    width, columns = _usual_width(rows), _value_columns(rows[1:] or rows)
    reach = max(row.reach for row in rows if len(row.cells) == width)

    def is_full(row: Row) -> bool:
        is_comment = row.cells[0].startswith("# ") and len(row.cells) != width
        return 2 * sum(map(bool, row.cells)) > reach and not is_comment

    def is_data(index: int) -> bool:
        row = rows[index]
        # `Exported,2024-01-31` above two columns looks like data, but a header follows it.
        is_detail = width <= 3 and any(_names_all(each, columns) for each in rows[index + 1 : 8])
        return len(row.cells) == width and bool(row.values() & columns) and not is_detail

    full = [index for index, row in enumerate(rows) if is_full(row)]
    if not full or (rows[0].reach == width and not rows[0].cells[0]):
        return 0
    body = next((index for index in full if is_data(index)), None)
    above = [index for index in full if body is None or index < body]
    named = [index for index in above if _has_any(rows[index], expected)]
    if named or body is None:
        return (named or above)[0]
    headers = [index for index in above if _is_header(rows[index:], ())]
    if headers:
        fullest = max(headers, key=lambda index: (len(set(rows[index].cells) - {""}), -index))
        return (
            fullest
            if width > 3
            else [i for i in headers if _names_all(rows[i], columns) or i == fullest][-1]
        )
    if body and len(rows[0].cells) == width and rows[0].values() & columns:
        return 0  # sparse data, not a title
    comments = all(row.cells[0].startswith("#") for row in rows[:body])
    if not (
        comments or _is_header(rows[body:], expected) or data.columns or data.header is not None
    ):
        raise DataError(
            f"{file}: line {rows[0].start + 1} does not fit the {width} columns below it, and no "
            "header follows. If it is a title, set data.skip to the number of lines to leave out; "
            "otherwise set data.delimiter."
        )
    return body


def _names_all(row: Row, columns: set[int]) -> bool:
    return bool(columns) and columns <= row.words() and len(row.words()) == row.reach


def _has_any(row: Row, names: Collection[str]) -> bool:
    return not set(map(folded, names)).isdisjoint(map(folded, row.cells))


def _is_header(rows: list[Row], expected: Collection[str]) -> bool:
    first, columns = rows[0], _value_columns(rows[1:])
    values = [first.cells[index] for index in sorted(first.values())]
    if not values or _has_any(first, expected):
        return bool(first.words())
    if not all(map(str.isdecimal, values)):
        return False
    if len(first.words() & columns) > (len(values) > 1 and not _count_up(values)):
        return True
    # Names that are numbers: years, or the 0, 1, 2 of an unnamed data frame.
    below = [cell for row in rows[1:3] for cell in row.cells]
    are_years = all(1900 <= int(value) <= 2100 for value in values)
    are_positions = values[0] == "0" and not all(map(str.isdecimal, below))
    return len(rows) > 1 and _count_up(values) and (are_years or are_positions)


def _count_up(numbers: list[str]) -> bool:
    return len(numbers) > 1 and all(int(b) == int(a) + 1 for a, b in pairwise(numbers))


def _header_names(file: str, rows: list[Row]) -> tuple[str, ...]:
    header, *body = rows
    fits = [row.reach for row in body if len(row.cells) == len(header.cells)]
    count = max([header.reach, *fits])
    if sum(row.reach > count for row in body) > len(body) / 2 and count <= MAX_COLUMNS:
        raise DataError(
            f"{file}: the header on line {header.start + 1} names {count} columns, but most rows "
            "have more cells. Check data.delimiter and data.skip, or add the missing name."
        )
    return tuple(
        " ".join(name.split("\n")) or f"c{i}" for i, name in enumerate(header.cells[:count])
    )


def _given_names(file: str, rows: list[Row], names: list[str] | None) -> tuple[str, ...]:
    width = _usual_width(rows)
    reach = max(row.reach for row in rows if len(row.cells) == width)
    if names and not reach <= len(names) <= width:
        raise DataError(f"{file} has {reach} columns, but data.columns names {len(names)}.")
    return tuple(names or (f"c{index}" for index in range(reach)))
