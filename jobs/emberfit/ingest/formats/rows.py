"""Single rows of text, and what a few of them show about their table."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from emberfit.ingest.cells.dates import is_date
from emberfit.ingest.cells.numbers import is_number

_OTHER_VALUE = re.compile(r"(?i)true|false|\d+([-.:/]\d+)+( ?[ap]m)?")
"""Such as times of day and IP addresses, which no header holds either."""
_BLANK = re.compile(r"(?i)|#?n/?a|null|nan|\?|[-=–—.]+|:( [a-z]+)?")
_HASHED_CELL = re.compile(r"#(\d+|N/A|[A-Z/0]+[!?])")
"""A serial number, or a spreadsheet's error."""


@lru_cache(maxsize=2**12)
def is_value(cell: str) -> bool:
    if len(cell) > 60 or _BLANK.fullmatch(cell):
        return False
    return is_number(cell) or is_date(cell) or bool(_OTHER_VALUE.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not (is_value(cell) or _BLANK.fullmatch(cell))


@dataclass(frozen=True)
class Row:
    cells: list[str]
    start: int = 0
    stop: int = 1
    """Lines before it, and lines up to its end."""

    @cached_property
    def reach(self) -> int:
        """Its number of cells, without the empty ones at its end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @cached_property
    def values(self) -> set[int]:
        """The positions of numbers, dates and the like."""
        return {index for index, cell in enumerate(self.cells) if is_value(cell)}

    @cached_property
    def words(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if is_word(cell)}


@dataclass(frozen=True)
class Shape:
    """What a table's rows have in common, by which other lines are told from them."""

    width: int
    """Cells in a usual row, which may end in empty ones that are no column."""
    reach: int
    value_columns: frozenset[int]
    """The positions that hold values more often than words."""

    @classmethod
    def of(cls, rows: list[Row]) -> Self:
        widths = Counter(len(row.cells) for row in rows)
        width = max(widths, key=lambda each: (widths[each], each))
        usual = [row for row in rows if len(row.cells) == width]
        votes: Counter[int] = Counter()
        for row in usual[1:][-20:] or usual:  # the first may be the header
            votes.update(row.values)
            votes.subtract(row.words)
        columns = frozenset(index for index, count in votes.items() if count > 0)
        return cls(width, max(row.reach for row in usual), columns)

    def has_width(self, row: Row) -> bool:
        return row.reach <= self.width and len(row.cells) >= self.reach

    def fits(self, row: Row) -> bool:
        """Whether it has a row's width, and values where the rows have them."""
        if not self.has_width(row):
            return False
        words = len(row.words & self.value_columns)
        return not words or words < len(row.values & self.value_columns)

    def is_comment(self, line: str, row: Row) -> bool:
        """For a line that starts with #, as a colour or an order's number also does."""
        label = row.cells[0]
        if not self.has_width(row) or re.match(r"#+ +\D", line):
            return True
        if _HASHED_CELL.fullmatch(label):
            return False
        values, words = (len(cells & self.value_columns) for cells in (row.values, row.words))
        is_prose = not re.fullmatch(r"#+\w\S*", label)
        return 0 in self.value_columns or words > values or (words == values and is_prose)
