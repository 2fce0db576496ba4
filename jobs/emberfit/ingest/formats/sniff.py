"""Choosing a dialect: the one under which the first rows are even and their cells get types."""

import re
from collections.abc import Iterator
from itertools import product
from statistics import fmean

from emberfit.ingest.formats.dialect import DELIMITERS, NO_DELIMITER, Dialect
from emberfit.ingest.formats.rows import Row, Shape, is_word
from emberfit.spec.data import Data

SAMPLE_ROWS = 200

_SCORED_ROWS, _SCORED_CELLS = 50, 30
_UNSPLIT = re.compile(r"""\t|[;|,](?! )|\d[;|,]? +-?\d|^["']|["']$""")
"""What a wrong dialect leaves in a cell: a delimiter, two numbers or a quote."""
_VALUE_SCORE, _WORD_SCORE, _UNSPLIT_SCORE = 1.0, 0.5, 0.1
_HEADER_FAULT = 0.6
_PRIORS = {" ": 0.75, NO_DELIMITER: 0.75}
"""Any prose splits at spaces, and any line is one cell, so these must fit clearly better."""


def sniff(text: str, data: Data) -> tuple[Dialect, list[Row]]:
    """The dialect and the first rows under it. Of equally good dialects, the more usual wins."""
    return max(_readings(text, data), key=lambda reading: _score(*reading))


def _readings(text: str, data: Data) -> Iterator[tuple[Dialect, list[Row]]]:
    for dialect in _candidates(text, data):
        tidy = dialect.tidy(text)
        # A stray quote would swallow the sample, so each line is also tried on its own.
        for version in dict.fromkeys((tidy, dialect.escape_open_quotes(tidy))):
            rows = [row for row in dialect.rows(version, SAMPLE_ROWS) if _has_content(row)]
            yield dialect, rows


def _has_content(row: Row) -> bool:
    return any(cell.strip("-=") for cell in row.cells)


def _candidates(text: str, data: Data) -> Iterator[Dialect]:
    given = NO_DELIMITER if data.delimiter == "none" else data.delimiter
    for delimiter in (
        [given] if given else [*(d for d in DELIMITERS if _has(text, d)), NO_DELIMITER]
    ):
        d = re.escape(delimiter)
        has_apostrophes = re.search(f"(?m)(^|{d}) *'[^'\n]*' *($|{d})", text)
        quotes = [data.quote] if data.quote is not None else "\"'" if has_apostrophes else '"'
        for quote, escape in product(quotes, _escapes(text, delimiter, data)):
            padded = bool(quote and re.search(f"{d} +{re.escape(quote)}", text))
            yield Dialect(delimiter, quote, escape if escape != quote else "", padded)


def _has(text: str, delimiter: str) -> bool:
    return delimiter in text or (delimiter == " " and "\t" in text)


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
    first = _first_data_row(rows, shape)
    scored = rows[first : first + _SCORED_ROWS]
    score = fmean(_row_score(row) if shape.has_width(row) else 0 for row in scored)
    if first and rows[first - 1].stop == rows[first].start:
        score *= _HEADER_FAULT ** _header_faults(rows[first - 1], shape)
    return score * _PRIORS.get(dialect.delimiter, 1)


def _first_data_row(rows: list[Row], shape: Shape) -> int:
    even = [index for index, row in enumerate(rows) if len(row.cells) == shape.width]
    return next((index for index in even if rows[index].values & shape.value_columns), even[0])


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
