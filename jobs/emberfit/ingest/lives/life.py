"""Lives and remaining-life labels, for a table that holds whole units in order of time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import LIFE, MICROS_PER_DAY, OBSERVED, UNCAPPED
from emberfit.dataset.partitions import ticks
from emberfit.errors import DataError
from emberfit.ingest.cells.column import as_text
from emberfit.ingest.cells.masks import mask
from emberfit.ingest.lives.failures import FAILED, LEFT, TIME, UNIT
from emberfit.spec.data import Life

_END = "end"


@dataclass(frozen=True)
class Labeller:
    """Failures and services become one list of ends. A row's life lasts until its unit's next."""

    location: str
    life: Life
    unit: str
    time: str
    all_failed: bool = False
    events: pa.Table | None = None
    truth: pa.Table | None = None
    lists_failures: bool = False
    """Whether `events` is sure to be about these units, so that none in it means that none fail."""

    def lives(self, table: pa.Table) -> np.ndarray:
        """Which of its unit's lives each row is in, from 0. Every row has its unit and time."""
        rows = _keys(table[self.unit], table[self.time])
        return self._next_ends(table, rows, self._failures(table, rows))[LIFE].to_numpy()

    def label(self, table: pa.Table, target: str) -> pa.Table:
        rows, scale = _keys(table[self.unit], table[self.time]), self._scale(table)
        failures = self._failures(table, rows)
        ends, cap = self._next_ends(table, rows, failures), self.life.cap or np.inf
        # A life with no known end is censored at its last reading.
        last = ends[_END].fillna(rows.groupby(UNIT)[TIME].transform("max"))
        observed = (last - rows[TIME]).to_numpy() / scale
        left = np.where(ends[FAILED], observed, np.nan)
        if not failures and (target in table.column_names or not self.lists_failures):
            left = observed = ticks(table[target]) if target in table.column_names else left
        labels = np.where(observed >= cap, cap, left)
        replaced = {target, self.life.failure} & set(table.column_names)
        return (
            table.drop_columns(list(replaced))
            .append_column(LIFE, pa.array(ends[LIFE], pa.int64()))
            .append_column(target, pa.array(labels, from_pandas=True))
            .append_column(UNCAPPED, pa.array(left, from_pandas=True))
            .append_column(OBSERVED, pa.array(observed, mask=~(observed > 0)))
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
        if len(listed := self._listed(failed=True)):
            found.append(listed)
        if self.truth is not None:
            left = _keys(self.truth[UNIT], self.truth[LEFT]).set_index(UNIT)[TIME]
            ends = last_rows[TIME] + last_rows[UNIT].map(left) * self._scale(table)
            found.append(last_rows.assign(**{TIME: ends}).dropna())
        return found

    def _listed(self, failed: bool) -> pd.DataFrame:
        if self.events is None:
            return pd.DataFrame()
        own = self.events.filter(pc.equal(self.events[FAILED], failed))
        return _keys(own[UNIT], own[TIME])

    def _next_ends(
        self, table: pa.Table, rows: pd.DataFrame, failures: list[pd.DataFrame]
    ) -> pd.DataFrame:
        """For each row: its unit's ends before it, and the time and kind of the next, if any."""
        lists = [own.assign(**{FAILED: True}) for own in failures]
        lists.append(self._listed(failed=False).assign(**{FAILED: False}))
        if not (len(rows) and any(map(len, lists))):
            return pd.DataFrame({LIFE: 0, _END: np.nan, FAILED: False}, rows.index)
        ends = _without_repairs(
            pd.concat(filter(len, lists), ignore_index=True), self._scale(table)
        )
        ends = ends.assign(**{_END: ends[TIME], LIFE: ends.groupby(UNIT).cumcount()})
        by_time = rows.sort_values(TIME, kind="stable")
        found = pd.merge_asof(by_time, ends, on=TIME, by=UNIT, direction="forward")
        found = found.set_index(by_time.index).sort_index()
        after_all = rows[UNIT].map(ends[UNIT].value_counts()).fillna(0)
        lives = found[LIFE].fillna(after_all).astype(np.int64)
        return found.assign(**{LIFE: lives, FAILED: found[FAILED].eq(True)})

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


def _without_repairs(ends: pd.DataFrame, day: int) -> pd.DataFrame:
    """In order of time. A service on the day of a failure is its repair, whatever the hour."""
    days = ends[TIME] // day if day > 1 else ends[TIME]
    failed_that_day = (
        ends[FAILED].groupby([ends[UNIT].to_numpy(), days.to_numpy()]).transform("max")
    )
    return ends[ends[FAILED] | ~failed_that_day].drop_duplicates().sort_values(TIME)


def _keys(units: pa.ChunkedArray, times: pa.ChunkedArray) -> pd.DataFrame:
    return pd.DataFrame({UNIT: as_text(units).to_pandas(), TIME: ticks(times)})
