"""Whether a table of units over time is one whose units will be met again at later times."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.hashing import row_keys
from emberfit.dataset.partitions import numbers
from emberfit.dataset.sampling import in_sample

_UNITS = 100_000
"""About the most that are looked at."""
_LAST_STRETCH = 0.1


@dataclass(frozen=True)
class Spans:
    """Each unit's first and last time, and its rows from a cutoff on."""

    units: pd.DataFrame
    steps: int
    countdowns: int
    """Steps of a unit from one row to the next, and those whose label falls by the time taken."""

    @classmethod
    def of(cls, table: pa.Table, keys: list[str], cutoff: float, units: int) -> Self:
        unit, time, target = keys
        key, times = row_keys(table, [unit]), numbers(table[time])
        is_text = table[target].type in (pa.string(), pa.large_string())
        labels = np.nan if is_text else numbers(table[target])  # classes never count down
        rows = pd.DataFrame({"unit": key, "time": times, "label": labels})
        rows = rows.iloc[in_sample(key, _UNITS / units)].sort_values(["unit", "time"])
        steps = rows.groupby("unit").diff().dropna()
        by_unit = rows.assign(late=rows.time >= cutoff).groupby("unit")
        spans = by_unit.agg(first=("time", "min"), last=("time", "max"), late=("late", "sum"))
        return cls(spans, len(steps), int(np.isclose(steps.label, -steps.time, atol=0).sum()))

    def __add__(self, other: Self) -> Self:
        both = pd.concat([self.units, other.units]).groupby(level=0)
        units = both.agg({"first": "min", "last": "max", "late": "sum"})
        return type(self)(units, self.steps + other.steps, self.countdowns + other.countdowns)

    def why_not_by_time(self, cutoff: float, is_calendar: bool) -> str | None:
        first, last, late = (self.units[name] for name in ("first", "last", "late"))
        if self.countdowns > self.steps / 5:
            return "the target is a remaining life"
        if late[first < cutoff].sum() <= late.sum() / 2:
            return "later rows mostly belong to new units"
        # Numbered periods end together. Ages end one by one, as each unit does.
        near_the_end = last >= last.max() - _LAST_STRETCH * (last.max() - first.min())
        return None if is_calendar or near_the_end.mean() > 0.5 else "time is each unit's own age"
