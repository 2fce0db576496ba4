"""Working out from its head how a text file is laid out: title lines, header and columns."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from emberfit.errors import DataError
from emberfit.spec.data import Data
from emberfit.tables.columns import folded
from emberfit.tables.formats.dialect import (
    DELIMITERS,
    NO_DELIMITER,
    Dialect,
    Row,
    find_dialect,
    looks_like_value,
)
from emberfit.tables.formats.piece import check_names

_SAMPLE_ROWS = 200
_TITLE_ROWS = 30
_PREAMBLE = re.compile(r"\s*|sep=.|```\w*")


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
        shape = f"separated by {DELIMITERS.get(delimiter, repr(delimiter))}"
        header = "a header" if self.has_header else "no header"
        title = f", {self.title_lines} line(s) above it skipped" if self.title_lines else ""
        return f"text {'in one column' if delimiter == NO_DELIMITER else shape}, {header}{title}"


def find_layout(file: str, head: str, data: Data, expected: Collection[str]) -> Layout | None:
    """None for a file with nothing in it. `expected` are column names that mark the header."""
    dialect, rows = _first_rows(head, data)
    if not rows:
        return None
    names = set() if data.columns else set(map(folded, expected))
    if data.skip is None:
        rows = rows[_first_of_table(file, rows, data, names) :]
    has_header = _is_header(rows, names) if data.header is None else data.header
    columns = _header_names(file, rows) if has_header else _given_names(file, rows, data.columns)
    check_names(file, columns)
    first, width = rows[0], max(_usual_width(rows[1:] or rows), len(columns))
    before_rows = first.stop if has_header else first.start
    return Layout(dialect, columns, width, first.start, before_rows, has_header)


def _first_rows(head: str, data: Data) -> tuple[Dialect, list[Row]]:
    """Without the empty ones."""
    lines = head.split("\n")
    skip = data.skip or next((i for i, x in enumerate(lines) if not _PREAMBLE.fullmatch(x)), 0)
    text = "\n".join(lines[skip : skip + 10 * _SAMPLE_ROWS])

    def read(dialect: Dialect) -> tuple[Dialect, list[Row]]:
        rows = dialect.rows(dialect.tidy(text), _SAMPLE_ROWS, skip)
        return dialect, [row for row in rows if row.reach]

    dialect, rows = read(find_dialect(text, data))
    if rows and not data.delimiter and _is_one_column(rows, dialect.delimiter):
        return read(replace(dialect, delimiter=NO_DELIMITER))
    return dialect, rows


def _is_one_column(rows: list[Row], delimiter: str) -> bool:
    """Whether the delimiter found is only a part of the values: of 1,5 or of New York."""
    first, *body = rows
    if _usual_width(rows) == 1:
        return True
    if delimiter not in ", " or len(first.cells) > 1 or first.cells[0].startswith("#"):
        return False
    if delimiter == " " and not any(row.values for row in body):
        return True
    values = [looks_like_value(delimiter.join(row.cells)) for row in body]
    is_name = first.stop == body[0].start and values[0]
    return is_name and _usual_width(rows) <= 3 and 2 * sum(values) > len(body)


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _first_of_table(file: str, rows: list[Row], data: Data, expected: set[str]) -> int:
    """The position of the header or, if there is none, of the first row of data."""
    if data.header is not False and (header := _header_position(rows, expected)) is not None:
        return header
    width = _usual_width(rows)
    fitting = [index for index, row in enumerate(rows) if len(row.cells) == width]
    is_padded_title = data.header is None and not rows[fitting[0]].values and rows[0].words
    first = next((i for i in fitting if rows[i].values), 0) if is_padded_title else fitting[0]
    are_comments = all(row.cells[0].startswith("#") for row in rows[:first])
    if not (are_comments or data.columns or data.header is not None):
        raise DataError(
            f"{file}: line {rows[0].start + 1} does not fit the {width} columns below it, and no "
            "header follows. If it is a title, set data.skip to the number of lines to leave out; "
            "otherwise set data.delimiter."
        )
    return first


def _header_position(rows: list[Row], expected: set[str]) -> int | None:
    """A header is about as full as the rows below it, and the title lines above it are less so."""
    width = _usual_width(rows)
    reach = max(row.reach for row in rows if len(row.cells) == width)

    def fullness(row: Row) -> tuple[int, bool]:
        is_comment = row.cells[0].startswith("# ") and len(row.cells) != width
        is_index = not row.cells[0] and row.filled == reach - 1  # as pandas leaves it unnamed
        return (0 if is_comment else min(row.filled + is_index, reach)), len(row.cells) == width

    found, most = None, (reach // 2, True)
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        is_named = row.filled > 1 and bool(expected & set(map(folded, row.cells)))
        is_fuller = fullness(row) > most or (is_named and fullness(row) == most)
        if (is_fuller or _starts_anew(rows, index)) and _is_header(rows[index:], expected):
            found = index
            if is_named:
                break
        most = max(most, fullness(row))
    return found


def _starts_anew(rows: list[Row], index: int) -> bool:
    """Whether names follow a gap: `Exported,2024-01-31` above two columns looks like data."""
    row, below = rows[index], rows[index + 1 :]
    if not (0 < index <= len(below) and row.start > rows[index - 1].stop and row.filled > 1):
        return False
    is_repeat = any(row.cells == above.cells for above in rows[:index])
    are_details = all(0 in above.words for above in rows[:index])
    columns = _value_columns(below)
    names_values = bool(columns) and columns <= row.words and not row.values
    return are_details and names_values and not is_repeat


def _value_columns(rows: list[Row]) -> set[int]:
    """The positions that hold numbers or dates more often than words."""
    votes: Counter[int] = Counter()
    for row in rows[-20:]:
        votes.update(row.values)
        votes.subtract(row.words)
    return {index for index, count in votes.items() if count > 0}


def _is_header(rows: list[Row], expected: set[str]) -> bool:
    first, *body = rows
    values = [first.cells[index] for index in sorted(first.values)]
    if not values or expected & set(map(folded, first.cells)):
        return bool(first.words)
    if not all(map(str.isdecimal, values)):
        return False
    # Some names are numbers: years, or the 0, 1, 2 of an unnamed data frame.
    numbers = list(map(int, values))
    count_up = len(numbers) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
    words_above_values = len(first.words & _value_columns(body))
    if words_above_values >= len(numbers) or (words_above_values and count_up):
        return True
    below = [row.cells[i] for row in body[:5] for i in first.values if i < len(row.cells)]
    are_years = 1900 <= numbers[0] <= 2100 and not set(values) & set(below)
    are_positions = numbers[0] == 0 and any("." in row.cells[0] for row in body[:5])
    return bool(body) and count_up and (are_years or are_positions)


def _header_names(file: str, rows: list[Row]) -> tuple[str, ...]:
    header, *body = rows
    count = max([header.reach, *(row.reach for row in body if len(row.cells) == len(header.cells))])
    if 2 * sum(row.reach > count for row in body) > len(body):
        raise DataError(
            f"{file}: the header on line {header.start + 1} names {count} columns, but most rows "
            "have more cells. Check data.delimiter and data.skip, or add the missing name."
        )
    names = (name.replace("\n", " ") for name in header.cells[:count])
    return tuple(name or f"c{index}" for index, name in enumerate(names))


def _given_names(file: str, rows: list[Row], names: list[str] | None) -> tuple[str, ...]:
    width = _usual_width(rows)
    reach = max(row.reach for row in rows if len(row.cells) == width)
    if names and not reach <= len(names) <= width:
        raise DataError(f"{file} has {reach} columns, but data.columns names {len(names)}.")
    return tuple(names or (f"c{index}" for index in range(reach)))
