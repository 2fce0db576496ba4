"""Lives and remaining-life labels, for a table that holds whole units in order of time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import LIFE, MICROS_PER_DAY, UNCAPPED
from emberfit.errors import DataError
from emberfit.ingest.cells.column import as_text
from emberfit.ingest.cells.masks import mask
from emberfit.ingest.lives.failures import LEFT, TIME, UNIT
from emberfit.spec.data import Life

_FAILS = "fails"


@dataclass(frozen=True)
class Labeller:
    """Every source of failures becomes a list of (unit, time). A row's life ends at the next."""

    location: str
    life: Life
    unit: str
    time: str
    all_failed: bool = False
    events: pa.Table | None = None
    truth: pa.Table | None = None

    def lives(self, table: pa.Table) -> np.ndarray:
        """Which of its unit's lives each row is in, from 0. Every row has its unit and time."""
        rows = _keys(table[self.unit], table[self.time])
        return _next_failures(rows, self._failures(table, rows))[0]

    def label(self, table: pa.Table, target: str) -> pa.Table:
        rows, scale = _keys(table[self.unit], table[self.time]), self._scale(table)
        failures = self._failures(table, rows)
        lives, fails = _next_failures(rows, failures)
        left, cap = (fails - rows[TIME].to_numpy()) / scale, self.life.cap or np.inf
        if failures:
            # A unit that still runs has at least the life that it has been seen to have.
            seen = (rows.groupby(UNIT)[TIME].transform("max") - rows[TIME]).to_numpy() / scale
            labels = np.where(np.isnan(left) & (seen >= cap), cap, np.minimum(left, cap))
        else:
            left = _ticks(table[target]) if target in table.column_names else left
            labels = np.minimum(left, cap)
        replaced = {target, self.life.failure} & set(table.column_names)
        return (
            table.drop_columns(list(replaced))
            .append_column(LIFE, pa.array(lives, pa.int64()))
            .append_column(target, pa.array(labels, from_pandas=True))
            .append_column(UNCAPPED, pa.array(left, from_pandas=True))
        )

    def _scale(self, table: pa.Table) -> int:
        return MICROS_PER_DAY if pa.types.is_temporal(table[self.time].type) else 1

    def _failures(self, table: pa.Table, rows: pd.DataFrame) -> list[pd.DataFrame]:
        """A list for each source that applies."""
        last_rows = rows.drop_duplicates(UNIT, keep="last")
        found = [last_rows] if self.all_failed else []
        if self.life.failure in table.column_names:
            flags = pd.Series(mask(table[self.life.failure]))
            found.append(self._flagged(rows, flags))
        if self.events is not None:
            found.append(_keys(self.events[UNIT], self.events[TIME]))
        if self.truth is not None:
            left = _keys(self.truth[UNIT], self.truth[LEFT]).set_index(UNIT)[TIME]
            ends = last_rows[TIME] + last_rows[UNIT].map(left) * self._scale(table)
            found.append(last_rows.assign(**{TIME: ends}).dropna())
        return found

    def _flagged(self, rows: pd.DataFrame, flags: pd.Series) -> pd.DataFrame:
        same_unit = rows[UNIT] == rows[UNIT].shift()
        after_flag = flags.shift(fill_value=False)
        name = self.life.failure
        if self.life.failure_marks == "unit":
            for unit in rows[UNIT][same_unit & (flags != after_flag)].head(1):
                raise DataError(
                    f"{self.location}: {name!r} changes within unit {unit!r}, but "
                    "data.life.failure_marks says that it describes whole units."
                )
            return rows[flags].drop_duplicates(UNIT, keep="last")
        if self.life.failure_marks is None:
            for unit in rows[UNIT][same_unit & flags & after_flag].head(1):
                raise DataError(
                    f"{self.location}: {name!r} is true on consecutive rows of unit {unit!r}. If "
                    "it marks all rows of a unit that fails at its last row, set "
                    "data.life.failure_marks=unit; if each such row is a failure, set it to row."
                )
        return rows[flags]


def in_order(table: pa.Table, keys: list[str], location: str) -> pa.Table:
    """The rows that have a unit and a time, sorted by those, which must not repeat."""
    table = table.filter(pc.and_(*(table[key].is_valid() for key in keys)))
    plain = pa.table([table[key] for key in keys], ["unit", "time"])
    order = pc.sort_indices(plain, [("unit", "ascending"), ("time", "ascending")])
    units, times = (column.combine_chunks() for column in plain.take(order).columns)
    repeats = mask(pc.and_(pc.equal(units[1:], units[:-1]), pc.equal(times[1:], times[:-1])))
    if repeats.any():
        row = int(repeats.argmax())
        raise DataError(
            f"{location} has a repeated unit and time: {keys[0]} {units[row]} has more than one "
            f"row at {keys[1]} {times[row]}. Remove the repeats, or name a finer data.unit or "
            "data.time."
        )
    return table.take(order)


def _next_failures(rows: pd.DataFrame, found: list[pd.DataFrame]) -> tuple[np.ndarray, np.ndarray]:
    """For each row: its unit's failures before it, and the time of the next one, or NaN."""
    found = [failures for failures in found if len(failures)]
    if not (found and len(rows)):
        return np.zeros(len(rows), np.int64), np.full(len(rows), np.nan)
    failures = pd.concat(found).drop_duplicates().sort_values(TIME)
    failures = failures.assign(**{_FAILS: failures[TIME], LIFE: failures.groupby(UNIT).cumcount()})
    by_time = rows.sort_values(TIME, kind="stable")
    matched = pd.merge_asof(by_time, failures, on=TIME, by=UNIT, direction="forward")
    matched = matched.set_index(by_time.index).sort_index()
    after_all = rows[UNIT].map(failures[UNIT].value_counts()).fillna(0)
    return matched[LIFE].fillna(after_all).to_numpy(np.int64), matched[_FAILS].to_numpy(float)


def _keys(units: pa.ChunkedArray, times: pa.ChunkedArray) -> pd.DataFrame:
    return pd.DataFrame({UNIT: as_text(units).to_pandas(), TIME: _ticks(times)})


def _ticks(values: pa.ChunkedArray) -> np.ndarray:
    """Numbers as they are; dates and timestamps in microseconds, which a double holds exactly."""
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    return values.cast(pa.float64(), safe=False).to_numpy()
