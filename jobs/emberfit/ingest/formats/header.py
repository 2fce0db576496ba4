"""Telling a header from the titles above it, and from the units and rows below it."""

import re
from collections.abc import Collection
from itertools import pairwise

from emberfit.dataset.columns import folded
from emberfit.ingest.cells.dates import is_date
from emberfit.ingest.cells.numbers import is_number
from emberfit.ingest.formats.rows import Row, Shape

_TITLE_ROWS = 30
_UNIT = re.compile(
    r"[(\[].*[)\]]|\D*[/%°$€£²³].{0,8}|[nµμumcdhkMG]?([mgslLNVAWJKt]|Pa|Hz|Wh|bar|mol|eV)[23]?"
    r"|(?i:deg.*|yr|mo|dy|hr?|mi?n|sec|(year|day|hour|unit|meter|metre|second)s?|ft|in|mi|lbs?"
    r"|pp[mb]|psi|rpm|mph|kn?ts?|dB|percent|usd|eur|gbp|[CF]|yyyy.*)"
)


def header_position(rows: list[Row], expected: set[str]) -> int | None:
    """A header is about as full as the rows below it, and the title lines above it are less so."""
    shape = Shape.of(rows)

    def fullness(row: Row) -> tuple[int, bool]:
        is_index = not row.cells[0] and row.filled == shape.reach - 1  # which pandas leaves unnamed
        return min(row.filled + is_index, shape.reach), len(row.cells) == shape.width

    found, most = None, (shape.reach // 2, True)
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        is_named = row.filled > 1 and names_any(row, expected)
        is_fuller = fullness(row) > most or (is_named and fullness(row) == most)
        if (is_fuller or _starts_anew(rows, index)) and is_header(rows[index:], expected):
            found = index
            if is_named:
                break
        most = max(most, fullness(row))
    return found


def names_any(row: Row, expected: set[str]) -> bool:
    return not expected.isdisjoint(map(folded, row.cells))


def _starts_anew(rows: list[Row], index: int) -> bool:
    """Whether names follow a gap: `Exported,2024-01-31` above two columns looks like data."""
    row, below = rows[index], rows[index + 1 :]
    if not (0 < index <= len(below) and row.start > rows[index - 1].stop and row.filled > 1):
        return False
    is_repeat = any(row.cells == above.cells for above in rows[:index])
    are_details = all(0 in above.words for above in rows[:index])
    columns = Shape.of(below).value_columns
    names_values = bool(columns) and columns <= row.words and not row.values
    is_under_names = not rows[index - 1].values and is_mostly_units(row)
    return are_details and names_values and not (is_repeat or is_under_names)


def is_header(rows: list[Row], expected: set[str]) -> bool:
    first, *body = rows
    if not first.values or (first.words and names_any(first, expected)):
        return bool(first.words)
    return bool(body) and _are_labels(first, body)


def _are_labels(first: Row, body: list[Row]) -> bool:
    """Whether the row's values name columns: periods, or the 0, 1, 2 of an unnamed data frame."""
    labels = [first.cells[index] for index in sorted(first.values)]
    below = [row.cells[i] for row in body[:5] for i in first.values if i < len(row.cells)]
    if not any(map(is_number, labels)):
        are_measured = any(map(is_number, below)) and not any(map(is_date, below))
        return are_measured and all(map(is_date, labels))
    if not all(map(str.isdecimal, labels)):
        return False
    numbers = list(map(int, labels))
    steps = {b - a for a, b in pairwise(numbers)}
    words_above_values = len(first.words & Shape.of(body).value_columns)
    if words_above_values >= len(numbers) or (words_above_values and steps == {1}):
        return True
    if numbers == list(range(len(numbers))):
        has_index = not first.cells[0] and all(row.cells[0] for row in body)
        fractions = below if len(numbers) > 2 else [row.cells[0] for row in body[:5]]
        return has_index or (bool(steps) and any("." in cell for cell in fractions))
    is_series = steps in ({1}, {-1}) or "\\" in first.cells[0]  # as in Eurostat's geo\time
    return is_series and 1900 <= numbers[0] <= 2100 and not set(labels) & set(below)


def is_mostly_units(row: Row) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell.lstrip("#"))) for cell in row.cells) > row.filled


def unit_rows(body: list[Row], missing: Collection[str]) -> int:
    """How many rows under the header hold units and the like: words where the rest have values."""
    for count, row in enumerate(body[:-1][:3]):
        below = body[count + 1 :]
        columns = row.words & Shape.of(below).value_columns
        words = {row.cells[index] for index in columns}
        # A marker such as `error` recurs in its column, or is declared.
        markers = {other.cells[i] for other in below for i in columns if i < len(other.cells)}
        words = {word for word in words - {*markers, *missing} if not word.startswith(("<", ">"))}
        has_values = any(row.cells[index] != "1" for index in row.values)  # 1: no dimension
        is_known = is_mostly_units(row) or any(_UNIT.fullmatch(word) and word[1:] for word in words)
        if has_values or not words or not (len(words) > 1 or is_known or not row.cells[0]):
            return count
    return len(body[:-1][:3])


def are_row_names(rows: list[Row]) -> bool:
    """Whether the first cells name the rows, as R writes them: distinct words, or a count."""
    names = [row.cells[0] for row in rows]
    if all(map(str.isdecimal, names)):
        return {int(b) - int(a) for a, b in pairwise(names)} <= {1} and int(names[0]) <= 1
    return len(set(names)) == len(names) and all(0 in row.words for row in rows)
