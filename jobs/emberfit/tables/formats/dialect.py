"""How a text file separates and quotes its cells."""

import csv
import io
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import clevercsv

from emberfit.spec.data import Data
from emberfit.tables.formats.lines import MAX_LINE

NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas", " ": "spaces"}

_SAMPLE_LINES = 60
_VALUE = re.compile(
    r"(?i)[-+−(]?[$€£¥]? ?[-+−]?[.,]?\d[-\d\s.,:/'+tez]*([$€£¥%)]|[ap]m)?"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}.*|[a-z]{3,9} \d\d?, ?\d{4}.*|true|false"
)
_BLANK = re.compile(r"(?i)|n/?a|null|nan|\?")

csv.field_size_limit(max(csv.field_size_limit(), 8 * MAX_LINE))


@dataclass(frozen=True)
class Row:
    cells: list[str]
    start: int
    stop: int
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
        """The positions of what look like numbers and dates."""
        return {index for index, cell in enumerate(self.cells) if looks_like_value(cell)}

    @cached_property
    def words(self) -> set[int]:
        present = {index for index, cell in enumerate(self.cells) if not _BLANK.fullmatch(cell)}
        return present - self.values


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
            cell = f"(?<![^{delimiter}\n]) *+({quote}(?:[^{quote}]++|{quote}{quote})*+{quote}?)"
            return re.sub(cell, r"\1", text)
        return text

    def rows(self, text: str, limit: int | None = None, lines_before: int = 0) -> list[Row]:
        reader = csv.reader(
            io.StringIO(text),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            escapechar=self.escape or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        rows, start = [], lines_before
        for cells in islice(reader, limit):
            rows.append(
                Row([cell.strip() for cell in cells], start, lines_before + reader.line_num)
            )
            start = rows[-1].stop
        return rows


def looks_like_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def find_dialect(head: str, data: Data) -> Dialect:
    lines = head.replace("\0", "").split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    sample = "\n".join(_without_distractions(line[:2000]) for line in lines)
    given = NO_DELIMITER if data.delimiter == "none" else data.delimiter
    found = clevercsv.Detector().detect(sample or " ", [given] if given else list(DELIMITERS))
    if found is None:  # a tie
        dialect = Dialect(given or next((d for d in DELIMITERS if d in sample), NO_DELIMITER))
    else:
        quote = "'" if found.quotechar == "'" else '"'
        escape = "\\" if found.escapechar == "\\" and f"\\{quote}" in sample else ""
        dialect = Dialect(given or found.delimiter or NO_DELIMITER, quote, escape)
    quote = dialect.quote if data.quote is None else data.quote
    padded = quote and re.search(f"{re.escape(dialect.delimiter)} +{re.escape(quote)}", head)
    escape = dialect.escape if data.escape is None else data.escape
    return Dialect(dialect.delimiter, quote, escape if escape != quote else "", bool(padded))


def _without_distractions(line: str) -> str:
    """Runs of spaces and decimal commas would both outvote the true delimiter."""
    line = re.sub(" +", " ", line.strip(" "))
    if re.search("[;|\t]", line) or re.fullmatch(r"[-\d.,]*\d( [-\d.,]*\d)+", line):
        return re.sub(r"(?<![^\s;|])(-?[\d.]+),(\d+)(?![^\s;|])", r"\1.\2", line)
    return line
