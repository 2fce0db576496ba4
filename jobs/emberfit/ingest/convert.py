"""From a run of rows as they are written to typed values, and each row's problem if it has one.

Training, `score` and the MLflow model all read their rows here.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.errors import DataError
from emberfit.ingest.cells.column import Cells, ColumnFormat
from emberfit.ingest.cells.masks import Mask, mask, only, present
from emberfit.ingest.rules import Rules

MAX_UNREADABLE = 0.5
"""Past this share of the rows to score, the fault is a column's and not a few cells'."""

_NOT_A = {"integer": "an integer", "boolean": "true or false"}


class TypedRows:
    def __init__(
        self, rules: Rules, cells: dict[str, Cells], formats: Mapping[str, ColumnFormat], count: int
    ) -> None:
        absent = Cells(pa.nulls(count, pa.string()))
        self.cells = {name: cells.get(name, absent) for name in formats}
        self.rules, self.formats, self.count = rules, formats, count
        self.values: dict[str, pa.Array] = {}
        self.failed: dict[str, Mask] = {}
        self.faults: Counter[str | None] = Counter()
        """Bad cells by column; under None, rows that have no proper cells."""
        for name, fmt in formats.items():
            self.values[name], self.failed[name] = self.cells[name].read(fmt)
        for name, fmt in formats.items():
            if fmt.clock and fmt.clock in formats:
                times, self.failed[fmt.clock] = self.cells[fmt.clock].times_of_day()
                self.values[name] = only(pc.add(self.values[name], times), ~self.failed[fmt.clock])

    def problems(self, wanted: Mask, broken: Mapping[int, tuple[str, str]]) -> pa.Array:
        """For each wanted row, the first reason to set it aside. Also counts the faults."""
        problems = pa.nulls(self.count, pa.string())
        if broken:
            problems = pa.array([broken.get(row, [None])[0] for row in range(self.count)])
            self.faults[None] = len(broken)
        for name, failed in self.failed.items():
            if failed.any() and self.rules.guards(name):
                problems = pc.coalesce(problems, only(self.reasons(name), failed & wanted))
                self.faults[name] = int((failed & wanted).sum())
        for name in self.rules.keys:
            if name in self.values and self.values[name].null_count:
                is_missing = wanted & ~present(self.values[name])
                reasons = pa.repeat(f"{name} is missing", self.count)
                problems = pc.coalesce(problems, only(reasons, is_missing))
        return problems

    def first_lost_failure(self, wanted: Mask) -> int | None:
        """A row that marks a failure, or may, and does not say which unit failed when."""
        name = self.rules.failure
        if not name or name not in self.values:
            return None
        placed = np.logical_and(*(present(self.values[key]) for key in self.rules.keys))
        lost = wanted & (self.failed[name] | (mask(self.values[name]) & ~placed))
        return int(lost.argmax()) if lost.any() else None

    def reasons(self, name: str) -> pa.Array:
        kind, unit = self.formats[name].type, self.formats[name].unit
        cells = pc.utf8_slice_codeunits(self.cells[name].text, 0, 60)
        expected = "a time of day" if kind == "text" else _NOT_A.get(kind, f"a {kind}")
        expected += f" in {unit}" if unit else ""
        return pc.binary_join_element_wise(f"{name}: '", cells, f"' is not {expected}", "")


def lost_failure(place: str, rules: Rules, problem: str) -> DataError:
    """Setting the row aside would join two lives into one."""
    return DataError(
        f"{place}: {problem}. {rules.failure!r} must be true or false (or 1 or 0) in every row, "
        "and a failure needs its unit and time. Correct the row or, for failures of other kinds, "
        "list them in a table and name that in data.life.events."
    )


def check_readable(location: str, unreadable: int, rows: int, first_problem: str) -> None:
    if unreadable > MAX_UNREADABLE * rows:
        raise DataError(
            f"{location}: {unreadable:,} of {rows:,} rows cannot be read as in training. "
            f"The first: {first_problem}. Restore the column's type, or train the model again."
        )
