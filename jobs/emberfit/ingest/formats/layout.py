"""Working out from its head how a text file is laid out: title lines, header and columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from emberfit.dataset.columns import folded
from emberfit.errors import DataError
from emberfit.ingest.formats.dialect import SAMPLE_ROWS, Dialect, sniff
from emberfit.ingest.formats.fragment import check_names
from emberfit.ingest.formats.header import (
    are_row_names,
    header_position,
    is_header,
    is_mostly_units,
    names_any,
    unit_rows,
)
from emberfit.ingest.formats.rows import Row, Shape
from emberfit.spec.data import Data

_PREAMBLE = re.compile(r"\s*|sep=.|```\w*")
_HASH_LINE = re.compile(
    r'(?m)(?<![^,;|\t \n])"(?:[^"]++|"")*+"(?![^,;|\t \n])|^(?P<hash> *#(?![,;|]\S).*)'
)
"""Quoted cells are matched only so that the lines inside them are passed over."""


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    shape: Shape
    lines_before_rows: int
    has_header: bool
    heading: str
    """What stands above the rows, in words."""
    trusts_quotes: bool
    """A quoted cell is a cell even if its lines look like rows."""


def find_layout(file: str, head: str, data: Data, expected: Collection[str]) -> Layout | None:
    """None for a file with nothing in it. `expected` are column names that mark the header."""
    sample = _Sample(file, head, data, set() if data.columns else set(map(folded, expected)))
    if not sample.rows:
        return None
    header, body = sample.split()
    units = unit_rows(body, _declared_missing(data)) if header else 0
    shape = Shape.of(body[units:] or sample.rows)
    if header:
        names = _distinct(file, _header_names(file, header, body), expected)
        title_lines, before_rows = header.start, (body[units - 1] if units else header).stop
    else:
        names = _given_names(file, shape, data.columns)
        title_lines = before_rows = sample.first_line(body[0])
    check_names(file, names)
    shape = replace(shape, width=max(shape.width, len(names)), reach=len(names))
    trusts_quotes = data.quote is not None or sample.has_mostly_long_cells()
    heading = "a header" if header else "no header"
    heading += f", {title_lines} line(s) above it skipped" if title_lines else ""
    heading += ", units below it skipped" if units else ""
    return Layout(sample.dialect, names, shape, before_rows, bool(header), heading, trusts_quotes)


class _Sample:
    """The first rows. Lines that start with # are held apart, so that they outvote nothing."""

    def __init__(self, file: str, head: str, data: Data, expected: set[str]) -> None:
        self.file, self.data, self.expected = file, data, expected
        lines = head.replace("\0", "").split("\n")
        skip = data.skip or next((i for i, x in enumerate(lines) if not _PREAMBLE.fullmatch(x)), 0)
        self.lines = [""] * min(skip, len(lines)) + lines[skip:]
        self.hashed = _hash_lines(self.lines)
        plain = ["" if i in self.hashed else line for i, line in enumerate(self.lines)]
        filled = list(islice((i for i, line in enumerate(plain) if line), 5 * SAMPLE_ROWS))
        self.text = "\n".join(plain[: max(filled, default=0) + 1])
        self.dialect, self.rows = sniff(self.text, data)

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.rows)

    def split(self) -> tuple[Row | None, list[Row]]:
        """The header, if there is one, and the rows below it."""
        rows, data = self._with_row_names(), self.data
        if data.header is False:
            return None, self._without_titles(rows)
        if data.skip is None:
            position = header_position(rows, self.expected)
        else:
            position = 0 if is_header(rows, self.expected) else None
        body = rows[position or 0 :]
        commented = self._commented_header(body if position is not None else self._even(rows))
        if commented and (position is None or self._outranks(commented, body[0])):
            return commented, [row for row in rows if row.start > commented.start]
        if position is not None:
            return body[0], body[1:]
        body = self._without_titles(rows)
        return (body[0], body[1:]) if data.header else (None, body)

    def first_line(self, first: Row) -> int:
        """Of a table with no header, whose first rows may start with #."""
        above = (line for line in sorted(self.hashed) if line < first.start)
        rows = (line for line in above if not self._is_comment(line))
        return next(rows, first.start)

    def has_mostly_long_cells(self) -> bool:
        """Stray quotes are rare, so line breaks in most rows are the writer's own."""
        rows = self.dialect.rows(self.dialect.tidy(self.text), SAMPLE_ROWS)
        return sum(row.stop - row.start > 1 for row in rows) >= max(3, len(rows) / 2)

    def _row(self, line: int) -> Row:
        return Row(self.dialect.row(self.lines[line]).cells, line, line + 1)

    def _is_comment(self, line: int) -> bool:
        return self.shape.is_comment(self.lines[line], self._row(line))

    def _even(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if len(row.cells) == self.shape.width]

    def _without_titles(self, rows: list[Row]) -> list[Row]:
        data, even = self.data, self._even(rows)
        if data.skip is not None:
            return rows
        is_padded_title = data.header is None and not even[0].values and rows[0].words
        first = next((row for row in even if row.values), rows[0]) if is_padded_title else even[0]
        if first is not rows[0] and not data.columns and data.header is None:
            raise DataError(
                f"{self.file}: line {rows[0].start + 1} does not fit the {self.shape.width} "
                "columns below it, and no header follows. If it is a title, leave it out with "
                f"--set data.skip={first.start}; otherwise set data.delimiter."
            )
        return rows[rows.index(first) :]

    def _with_row_names(self) -> list[Row]:
        """R leaves the column of row names out of the header. Give it an empty name."""
        rows, even = list(self.rows), self._even(self.rows)
        position = rows.index(even[0]) - 1
        above = rows[position]
        lacks_name = position >= 0 and above.filled == len(above.cells) == self.shape.reach - 1
        if not lacks_name or is_header(even, self.expected) or above.stop < even[0].start:
            return rows
        are_quoted = all(self.lines[row.start].startswith('"') for row in (above, *even))
        # Without quotes, a decimal comma or a title of one word would look the same.
        is_plain = self.dialect.delimiter != "," and above.filled > 1 and are_row_names(even)
        if are_quoted or is_plain:
            rows[position] = replace(above, cells=["", *above.cells])
        return rows

    def _commented_header(self, body: list[Row]) -> Row | None:
        """Names in the last # line above the rows or, if that holds units, in the one before."""
        above = (line for line in range(body[0].start - 1, -1, -1) if self.lines[line].strip("# "))
        found = None
        for line in above:
            if self.data.columns or line not in self.hashed or not self.lines[line].strip("#-= "):
                break
            row = self._uncommented(self._row(line), body)
            is_full = row.filled >= self.shape.reach - (not row.cells[0])
            if is_full and self.shape.has_width(row) and is_header([row, *body], self.expected):
                found = row
                if not is_mostly_units(row):
                    break
            elif self._is_comment(line):
                break
        return found

    def _uncommented(self, row: Row, body: list[Row]) -> Row:
        """Without its #, unless that belongs to the first name, as in #id or # of items."""
        bare = replace(row, cells=self.dialect.row(self.lines[row.start].lstrip("# ")).cells)
        first = row.cells[0]
        if self.dialect.delimiter in " \t" and first == "#":
            is_counter = self.dialect.delimiter == "\t" or are_row_names(body)
            is_name = is_counter and len(row.cells) == self.shape.width
            return row if is_name else replace(row, cells=row.cells[1:])
        is_name = self.dialect.delimiter != " " and bool(re.match(r"#(\w| of )", first))
        return row if is_name and folded(bare.cells[0]) not in self.expected else bare

    def _outranks(self, commented: Row, plain: Row) -> bool:
        """Whether what looked like the header is its units, or a first row of words."""
        if names_any(plain, self.expected):
            return False
        is_all_text = not self.shape.value_columns and commented.cells[0].startswith("#")
        return is_all_text or is_mostly_units(plain) or names_any(commented, self.expected)


def _hash_lines(lines: list[str]) -> set[int]:
    """The lines that start with #, unless the table's rows are among them and nowhere else."""
    text, found, line, position = "\n".join(lines), set(), 0, 0
    for match in _HASH_LINE.finditer(text) if "#" in text else ():
        line, position = line + text.count("\n", position, match.start()), match.start()
        if match["hash"]:
            found.add(line)
    others = [index for index, each in enumerate(lines) if each.strip() and index not in found]
    if not others:
        return {index for index in found if not re.match(r"#\w", lines[index])}
    numeric = {index for index, each in enumerate(lines) if re.search(r"\d", each)}
    if numeric.isdisjoint(others[1:]):
        return found - {index for index in numeric if index > others[0]}
    return found


def _declared_missing(data: Data) -> list[str]:
    missing = data.missing
    return missing if isinstance(missing, list) else list(chain(*missing.values()))


def _header_names(file: str, header: Row, body: list[Row]) -> list[str]:
    count = max([header.reach, *(row.reach for row in body if len(row.cells) == len(header.cells))])
    if 2 * sum(row.reach > count for row in body) > len(body):
        raise DataError(
            f"{file}: the header on line {header.start + 1} names {count} columns, but most rows "
            "have more cells. Add the missing name, or read the rows without names: "
            f"--set data.skip={header.stop} --set data.header=false."
        )
    names = (name.replace("\n", " ") for name in header.cells[:count])
    return [name or f"c{index}" for index, name in enumerate(names)]


def _distinct(file: str, names: list[str], expected: Collection[str]) -> tuple[str, ...]:
    """Names match in any letter case, so beside MM, wherever it stands, mm becomes mm_2."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(names):
        spellings.setdefault(folded(name), []).append(name)
    renamed = {}
    for first, *others in spellings.values():
        for number, name in enumerate(others, 2):
            renamed[name] = name if names.count(name) > 1 else f"{name}_{number}"
            if name in expected and renamed[name] != name:
                raise DataError(
                    f"{file} has both {first!r} and {name!r}, so the latter is read as "
                    f"{renamed[name]!r}. Call it that."
                )
    return tuple(renamed.get(name, name) for name in names)


def _given_names(file: str, shape: Shape, names: list[str] | None) -> tuple[str, ...]:
    if names and not shape.reach <= len(names) <= shape.width:
        raise DataError(f"{file} has {shape.reach} columns, but data.columns names {len(names)}.")
    return tuple(names or (f"c{index}" for index in range(shape.reach)))
