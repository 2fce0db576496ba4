"""Telling a last row of totals from a row of data."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from emberfit.ingest.cells.masks import cast_all, matches
from emberfit.ingest.cells.numbers import Numbers
from emberfit.ingest.formats.rows import is_value

_LABEL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"
_TAIL_ROWS = 200
_FEWEST_ROWS, _FEWEST_WITHOUT_GAP = 3, 10
_TOLERANCE = 1e-3
"""The rows may be rounded, and the totals taken before that."""


def ends_in_totals(table: pa.Table, whole_file: Iterable[pa.Table]) -> bool:
    """`table` holds the file's last rows. `whole_file` is read only if it has to be."""
    return (len(table) > 2 and _has_label(table)) or _ends_in_sums(table, whole_file)


def _has_label(table: pa.Table) -> bool:
    """Whether the last row starts with a word such as Total, which no other row has there."""
    labels = next(column for column in table.columns if column[-1].is_valid).combine_chunks()
    return matches(labels[-1:], _LABEL)[0] and not matches(labels[:-1], _LABEL).any()


def _ends_in_sums(table: pa.Table, whole_file: Iterable[pa.Table]) -> bool:
    """Whether the last row holds nothing but sums and means of the file's other rows.

    The file is read again only if that row stands out from those just above it.
    """
    tail = table.slice(max(len(table) - _TAIL_ROWS, 0))
    last = {name: (tail[name][-1].as_py() or "").strip() for name in tail.column_names}
    filled = [name for name, cell in last.items() if cell]
    if not all(is_value(last[name]) for name in filled):
        return False
    # With no gap where a label would be, one matching sum could be chance.
    has_gap = any(tail[name].null_count <= 1 for name, cell in last.items() if not cell)
    needed, fewest = (1, _FEWEST_ROWS) if has_gap else (2, _FEWEST_WITHOUT_GAP)
    marks = {name: _decimal_mark(tail[name]) for name in filled}
    tails = {name: _numbers(tail[name], mark) for name, mark in marks.items()}
    large = [name for name, values in tails.items() if _stands_out(values)]
    if len(large) < needed:
        return False
    totals = np.array([values[-1] for values in tails.values()])
    sums, counts = _sums(whole_file, marks)
    sums, counts = sums - totals, np.maximum(counts - 1, 1)
    is_sum = np.isclose(totals, sums, _TOLERANCE, 0)
    is_mean = np.isclose(totals, sums / counts, 10 * _TOLERANCE, 0)
    telling = is_sum & np.isin(filled, large) & (counts >= fewest)
    return bool((is_sum | is_mean).all() and telling.sum() >= needed)


def _stands_out(values: NDArray[np.float64]) -> bool:
    last, others = abs(values[-1]), np.nan_to_num(values[:-1])
    return bool(last > max(np.abs(others).max(initial=0), abs(others.sum()) / 2))


def _sums(
    tables: Iterable[pa.Table], marks: dict[str, str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's sum, and how many numbers it has."""
    sums, counts = np.zeros(len(marks)), np.zeros(len(marks))
    for table in tables:
        for index, (name, mark) in enumerate(marks.items()):
            values = _numbers(table[name], mark)
            sums[index] += np.nansum(values)
            counts[index] += np.count_nonzero(~np.isnan(values))
    return sums, counts


def _decimal_mark(cells: pa.ChunkedArray) -> str:
    if cast_all(cells.combine_chunks(), pa.float64()) is not None:
        return "."
    return min(".,", key=lambda mark: int(np.isnan(_numbers(cells, mark)).sum()))


def _numbers(column: pa.ChunkedArray, mark: str) -> NDArray[np.float64]:
    cells = column.combine_chunks()
    values = cast_all(cells, pa.float64()) if mark == "." else None
    if values is None:
        values = Numbers(pc.utf8_trim_whitespace(cells)).values(mark, pa.float64())
    numbers = values.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)
